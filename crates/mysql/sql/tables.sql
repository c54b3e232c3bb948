SELECT table_name, engine, table_comment, create_options, table_type = 'SYSTEM VERSIONED', unix_timestamp(create_time),
  create_time = now(), table_rows
FROM information_schema.tables
WHERE table_schema = DATABASE() AND table_type IN ('BASE TABLE', 'SYSTEM VERSIONED')
ORDER BY CAST(table_name AS binary)
