SELECT current_setting('server_version_num'), current_user, current_database(),
  (SELECT oid FROM pg_catalog.pg_database WHERE datname = current_database()),
  -- A role called oncommit would otherwise take our schema for its default.
  coalesce((pg_catalog.array_remove(current_schemas(false), 'oncommit'))[1], 'public');
SET search_path = pg_catalog;
SET standard_conforming_strings = on;
SET DateStyle = 'ISO, YMD';
SET IntervalStyle = postgres;
SET TimeZone = 'UTC';
SET extra_float_digits = 3;
SET bytea_output = hex;
SET array_nulls = on;
SET row_security = off;
SET jit = off;
SET random_page_cost = 1.1;
SET statement_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_min_messages = warning;
SET default_transaction_isolation = 'read committed';
-- What we commit must outlive a crash, since the other database will rely on it.
SELECT set_config('synchronous_commit', 'local', false) WHERE current_setting('synchronous_commit') = 'off'
