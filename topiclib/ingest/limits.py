"""How large a piece of input may be. Each limit bounds some memory, or the work of a regular expression."""

LINE_BYTES = 16 << 20  # a line is in memory several times over, and one line can be a whole book
LOG_LINE_BYTES = 1 << 20  # by default, servers take 8 KiB for the request and for each header
NAME_CHARACTERS = 4096  # of a page or a user
FIELD_CHARACTERS = 1024  # what is looked at of an agent, a host or a list of addresses
VALUE_CHARACTERS = 100  # of a time or a count
JSON_DEPTH = 999  # Python's parser stops about there
EXPANSION = 250  # a file's compression ratio. Real logs reach about 50, and a health check's alone 200
EXPANSION_FREE_BYTES = 64 << 20  # up to this size, any compression ratio is allowed
COLUMNS = 10_000  # of a table
