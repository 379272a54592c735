"""The rules that decide whether a record is a view, and on which day, of which page, by which user.

`applying` runs them on a batch of records, once for each distinct value, and makes requests of them.

- `times` gives the day, and `views` judges methods, statuses and counts.
- `pages` names the page, with `queries`, `private_links` and `token_shapes`.
- `users` names the user, with `addresses` and `cdns`.
- `agents` finds robots by their user agent, and `robots` by a whole day's requests.
- `words` and `phrases` tokenize text.
"""
