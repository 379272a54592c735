"""Finds the robots that pose as browsers, by what their addresses did.

- `behaviour` has the fixed rules on an address's day: robots.txt, volume, password guessing and polling.
- `probing` finds the clients that look for secrets, or for software that the site does not run.
- `address_days` sums up each address's day, and `evidence` brings a bounded sample of those to the driver.
- `model` learns from that sample what it means on this site to load no asset, and `site` applies it.

docs/inputs/robots.md explains the method.
"""
