# A shop behind a load balancer, logging in nginx's "main" format: combined, then X-Forwarded-For.
#   topiclib ingest /var/log/nginx -c conf/nginx.yaml --dry-run    # see how it would be read
#   topiclib run /var/log/nginx -c conf/nginx.yaml

input:
  timezone: Europe/Berlin      # days are cut at the visitors' midnight
  exclude: ['error.log*']      # not needed, but it saves reading them
  # For a layout of your own, paste it from nginx.conf:
  # log_format: |
  #   log_format timed '$time_iso8601 $remote_addr "$request" $status $request_time "$http_user_agent"';

users:
  trusted_proxies: [198.51.100.0/24]   # the balancer's addresses; private ones are trusted anyway
  # cookie: visitor            # if the log has it, a cookie tells people apart better than an address

pages:
  keep_query: [id, category]   # /product?id=7 and /product?id=8 are different pages
  exclude: ['^/admin/']
  rewrite:
    - '^/orders/\d+ -> /orders/:id'    # each order's page is the same interest

robots:
  extra_agents: ['^ShopHealthCheck/']

model:
  topics: 20
