PRAGMA journal_mode = WAL;
CREATE TABLE customers (
  id INTEGER PRIMARY KEY, name TEXT, email TEXT NOT NULL UNIQUE, address TEXT, on_hold BOOLEAN DEFAULT 0, password_hash TEXT
);
CREATE TABLE products (id INTEGER PRIMARY KEY, name TEXT NOT NULL, category TEXT, price DECIMAL(8,2), stock INTEGER, reorder_at INTEGER);
CREATE TABLE orders (id INTEGER PRIMARY KEY, customer_id INTEGER REFERENCES customers, status TEXT, placed_at DATETIME);
CREATE TABLE order_lines (
  order_id INTEGER REFERENCES orders ON DELETE CASCADE,
  product_id INTEGER REFERENCES products,
  quantity INTEGER,
  price DECIMAL(8,2),
  PRIMARY KEY (order_id, product_id)
);
CREATE TABLE invoices (
  id INTEGER PRIMARY KEY REFERENCES orders, invnumber TEXT, transdate DATE, duedate DATE,
  curr TEXT, netamount DECIMAL(10,2), amount DECIMAL(10,2), notes TEXT
);
INSERT INTO products (name, category, price, stock, reorder_at) VALUES
  ('Espresso beans', 'coffee', 14.50, 130, 100), ('Filter blend', 'coffee', 11.00, 900, 100),
  ('Decaf', 'coffee', 12.25, 800, 100), ('Sencha', 'tea', 8.75, 700, 100), ('Assam', 'tea', 6.40, 750, 100),
  ('Hand grinder', 'gear', 49.00, 400, 20), ('Kettle', 'gear', 62.90, 400, 20), ('Paper filters', 'gear', 4.20, 900, 100);
WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 500)
INSERT INTO customers
SELECT n, 'Example Café ' || n, 'cafe' || n || '@example.com', n || ' Sample Street', 0, hex(randomblob(16)) FROM numbers;
