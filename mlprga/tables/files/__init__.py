"""Reading a user's delimited file or workbook into a DataFrame of its cells."""
