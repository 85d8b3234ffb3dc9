"""Read a table as people save it, whole or a part at a time."""

from atc.data.readers.files import read_parts as read_parts
from atc.data.readers.files import read_table as read_table
from atc.data.readers.opening import opened as opened
