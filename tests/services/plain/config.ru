# Slow requests, for puma.
run lambda { |env|
  sleep(env["QUERY_STRING"].delete_prefix("ms=").to_i / 1000.0)
  [200, {}, ["done"]]
}
