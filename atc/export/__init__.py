"""From a finished run to a bundle: choosing its members or distilling it, writing it, and stating the cost."""
