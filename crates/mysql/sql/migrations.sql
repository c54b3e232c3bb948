-- How many statements of each kind that can change a catalog have begun since the server started.
SHOW GLOBAL STATUS WHERE variable_name IN (
  'Com_alter_table', 'Com_create_table', 'Com_drop_table', 'Com_rename_table', 'Com_truncate', 'Com_optimize',
  'Com_create_index', 'Com_drop_index', 'Com_create_trigger', 'Com_drop_trigger', 'Com_drop_db', 'Com_grant', 'Com_revoke')
