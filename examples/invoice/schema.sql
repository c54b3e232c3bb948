PRAGMA journal_mode = WAL;
CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT, address TEXT, email TEXT);
CREATE TABLE invoices (
  id INTEGER PRIMARY KEY, invnumber TEXT, customer_id INTEGER REFERENCES customers, transdate DATE, duedate DATE,
  curr TEXT, netamount DECIMAL(10,2), amount DECIMAL(10,2), notes TEXT, posted BOOLEAN
);
CREATE TABLE invoice_lines (
  id INTEGER PRIMARY KEY, invoice_id INTEGER REFERENCES invoices, item TEXT, description TEXT, qty INTEGER, price DECIMAL(8,2)
);
INSERT INTO customers VALUES (1, 'Example Workshop Ltd', '12 Sample Street' || char(10) || 'Exampleton', 'accounts@example.org');
INSERT INTO invoices VALUES (1, '2027-0042', 1, '2027-01-05', '2027-02-04', 'EUR', 0, 0, 'Thank you for your order.', 0);
WITH RECURSIVE line (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM line WHERE n < 60)
INSERT INTO invoice_lines
SELECT n, 1, 'HB-' || (100 + n), 'Hex bolt, M8 × ' || (10 + 2 * n) || ' mm, box of 100', 1 + n * 7 % 12, round(8 + n * 0.35, 2) FROM line;
UPDATE invoices SET netamount = (SELECT round(sum(qty * price), 2) FROM invoice_lines);
UPDATE invoices SET amount = round(netamount * 1.2, 2);
