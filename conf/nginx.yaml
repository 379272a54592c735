# A shop behind a load balancer, logging in nginx's "main" format: combined, then X-Forwarded-For.
#   topiclib run /var/log/nginx/access.log* -c conf/nginx.yaml

input:
  timezone: Europe/Berlin      # days are cut at the visitors' midnight

users:
  forwarded: always            # the balancer has a public address, and nothing else reaches nginx

pages:
  keep_query: [id, category]   # /product?id=7 and /product?id=8 are different pages

robots:
  extra_agents: ['^ShopHealthCheck/']

model:
  topics: 20
