PRAGMA journal_mode = WAL;
CREATE TABLE customers (id INTEGER PRIMARY KEY, customer_no TEXT UNIQUE, name TEXT, address TEXT, credit_hold BOOLEAN);
INSERT INTO customers VALUES (1, 'C-1', 'Example Workshop', '12 Sample Street', 0), (2, 'C-2', 'Example Garage', '3 Test Lane', 0);
