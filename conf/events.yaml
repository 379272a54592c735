# A table of order lines, as a spreadsheet saves it. Customers are the users, and products the pages.
#   topiclib run orders.csv -c conf/events.yaml

input:
  columns:
    time: InvoiceDate
    user: CustomerID
    page: StockCode            # with no count column, each row is one view
    title: Description         # topics are labelled by these
  date_order: day-first        # only matters for dates such as 01/02/2025

users:
  pseudonymize: all            # customer numbers are personal data too

vocabulary:
  min_users: 5

model:
  topics: 12
