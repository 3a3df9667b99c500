"""Reading and writing data files and data frames."""
