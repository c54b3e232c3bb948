-- PostgreSQL's catalog, as far as tools read it to list tables and columns. Each paragraph makes one
-- thing, and needs only those above it. `_types` and `_settings` come before them all.

VIEW _schemas AS SELECT oid + 16384 AS oid, schema_name, if(schema_name = 'main' AND NOT bool_or(schema_name =
    'public') OVER (), 'public', schema_name) AS nspname
  FROM duckdb_schemas()
  WHERE database_name = system.main.current_database() AND schema_name <> 'oncommit'

VIEW pg_namespace AS SELECT oid, nspname, 10 AS nspowner, NULL::text[] AS nspacl FROM _schemas
  UNION ALL SELECT 11, 'pg_catalog', 10, NULL

VIEW _tables AS SELECT t.* EXCLUDE (schema_oid), s.oid AS relnamespace, nspname
  FROM (SELECT table_oid + 16384 AS oid, schema_oid, table_name AS relname, 'r' AS relkind, estimated_size::float AS
    reltuples
  FROM duckdb_tables()
  UNION ALL SELECT view_oid + 16384, schema_oid, view_name, 'v', 0
  FROM duckdb_views() WHERE NOT internal) t
  JOIN _schemas s ON s.oid = schema_oid + 16384

VIEW pg_class AS SELECT * EXCLUDE (nspname), 10 AS relowner, 2 AS relam, 0 AS reltoastrelid, 0 AS relchecks, 0 AS
    reltablespace, 0 AS reloftype, 0 AS reltype, 0 AS relpages, false AS relhasindex, false AS relhasrules, false AS
    relhastriggers, false AS relhassubclass, false AS relrowsecurity, false AS relforcerowsecurity, false AS
    relispartition, 'p' AS relpersistence, 'd' AS relreplident, NULL::text[] AS reloptions, NULL::text[] AS relacl,
    NULL::text AS relpartbound FROM _tables

VIEW pg_type AS SELECT * EXCLUDE (duckdb, long_name), 11 AS typnamespace, 'b' AS typtype, false AS typnotnull, -1 AS
    typtypmod, 0 AS typbasetype, 0 AS typcollation, 0 AS typrelid, ',' AS typdelim, NULL::text AS typdefault,
    if(typelem = 0, typname || 'in', 'array_in') AS typinput, if(typelem = 0, 'U', 'A') AS typcategory FROM _types

VIEW pg_attribute AS SELECT table_oid + 16384 AS attrelid, column_name AS attname, column_index AS attnum,
    coalesce(t.oid, if(data_type LIKE '%]', 114, 25)) AS atttypid, if(t.oid = 1700 AND data_type LIKE 'DECIMAL%',
    numeric_precision * 65536 + numeric_scale + 4, -1) AS atttypmod, coalesce(typlen, -1) AS attlen, NOT is_nullable
    AS attnotnull, false AS attisdropped, false AS atthasdef, '' AS attidentity, '' AS attgenerated, '' AS
    attcompression, 'p' AS attstorage, 0 AS attcollation, -1 AS attstattarget, 0 AS attndims, NULL::text[] AS attacl
  FROM duckdb_columns() LEFT JOIN _types t ON list_contains(duckdb, regexp_replace(data_type, '\(.*\)', ''))
  WHERE table_oid + 16384 IN (SELECT oid FROM _tables)

VIEW pg_settings AS SELECT * FROM _settings

VIEW pg_am AS SELECT 2 AS oid, 'heap' AS amname

VIEW pg_roles AS SELECT 10 AS oid, 'oncommit' AS rolname, false AS rolsuper, true AS rolinherit, false AS rolcreaterole, false AS
    rolcreatedb, true AS rolcanlogin, -1 AS rolconnlimit, NULL::date AS rolvaliduntil, false AS rolreplication, false AS rolbypassrls

VIEW pg_description AS SELECT NULL AS objoid, NULL AS classoid, NULL AS objsubid, NULL AS description WHERE false

VIEW pg_attrdef AS SELECT NULL AS oid, NULL AS adrelid, NULL AS adnum, NULL AS adbin WHERE false

VIEW pg_tablespace AS SELECT NULL AS oid, NULL AS spcname WHERE false

VIEW pg_tables AS SELECT nspname AS schemaname, relname AS tablename, 'oncommit' AS tableowner FROM _tables WHERE
    relkind = 'r'

MACRO _format_type(type, modifier) AS (SELECT long_name FROM _types _type WHERE _type.oid = type) || if(modifier > 0,
    '(' || (modifier - 4) // 65536 || ',' || (modifier - 4) % 65536 || ')', '')

MACRO _pg_table_is_visible(relation) AS relation IN (SELECT _visible.oid FROM _tables _visible WHERE _visible.nspname
    = 'public' OR _visible.relnamespace IN (SELECT oid FROM _schemas WHERE schema_name = 'main'))

MACRO _regclass(name) AS (SELECT min(_named.oid) FROM _tables _named WHERE replace(name, '"', '') IN (_named.relname,
    _named.nspname || '.' || _named.relname))

MACRO _current_setting(wanted) AS (SELECT setting FROM _settings _setting WHERE lower(_setting.name) = lower(wanted))

VIEW pg_database AS SELECT 1 AS oid, _current_setting('database') AS datname, 10 AS datdba, 6 AS encoding, 'C' AS
    datcollate, 'C' AS datctype, NULL::text AS daticulocale, 'c' AS datlocprovider, 0 AS dattablespace, false AS datistemplate, true AS
    datallowconn, NULL::text[] AS datacl

VIEW _information_schemata AS SELECT _current_setting('database') AS catalog_name, nspname AS schema_name FROM
    _schemas

VIEW _information_tables AS SELECT _current_setting('database') AS table_catalog, nspname AS table_schema, relname AS
    table_name, if(relkind = 'r', 'BASE TABLE', 'VIEW') AS table_type FROM _tables

VIEW _information_columns AS SELECT _current_setting('database') AS table_catalog, nspname AS table_schema, relname AS
    table_name, attname AS column_name, attnum AS ordinal_position, NULL::text AS column_default, if(attnotnull, 'NO',
    'YES') AS is_nullable, if(typelem = 0, long_name, 'ARRAY') AS data_type, typname AS udt_name, NULL::int AS
    character_maximum_length, if(atttypmod > 0, (atttypmod - 4) // 65536, NULL) AS numeric_precision, if(atttypmod >
    0, (atttypmod - 4) % 65536, NULL) AS numeric_scale
  FROM _tables t JOIN pg_attribute ON attrelid = t.oid JOIN _types y ON y.oid = atttypid

MACRO version() AS 'PostgreSQL 15.0 (oncommit on DuckDB)'

MACRO current_database() AS _current_setting('database')

MACRO "current_schema"() AS if(system.main.current_schema() = 'main', 'public', system.main.current_schema())

MACRO "current_user"() AS 'oncommit'

MACRO "session_user"() AS 'oncommit'
