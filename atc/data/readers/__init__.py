"""Read a table as people save it."""

from atc.data.readers.files import read_table as read_table
