"""The stated limits. Each is checked before the memory that it guards is allocated."""

CLASSES = 5_000
COLUMNS = 20_000  # of a table
LINE_CHARACTERS = 2**24  # in a text file's first lines
UNPACKED_BYTES = 1_000_000_000  # of a compressed file or a workbook
UNPACKED_CELLS = 100_000_000
FEATURES = 200_000  # after categories are expanded
WEIGHTS = 50_000_000  # features x classes
CELLS = 2_000_000_000  # numbers in a table's encoded matrix
BATCH_CELLS = 500_000_000  # rows x features in one step of adam or sgd
INFERENCE_WEIGHTS = 4_000  # features x classes, for standard errors
