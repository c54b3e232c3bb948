SELECT current_setting('server_version_num'), current_user, current_database(),
  (SELECT oid FROM pg_catalog.pg_database WHERE datname = current_database()),
  -- A role called oncommit would otherwise take our schema for its default.
  (pg_catalog.array_remove(current_schemas(false), 'oncommit'))[1],
  pg_backend_pid(), current_setting('synchronous_commit') = 'off';
-- A pooler keeps these apart for each of its clients.
SET standard_conforming_strings = on;
SET DateStyle = 'ISO, YMD';
SET TimeZone = 'UTC'
