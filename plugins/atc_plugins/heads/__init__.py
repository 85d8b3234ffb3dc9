"""Linear heads that fit every fold for little more than the price of one."""
