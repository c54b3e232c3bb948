PRAGMA journal_mode = WAL;
CREATE TABLE accounts (cust_ref TEXT PRIMARY KEY, holder TEXT, billing_address TEXT, frozen BOOLEAN DEFAULT 0, risk TEXT NOT NULL, closed BOOLEAN);
