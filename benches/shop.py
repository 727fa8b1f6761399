"""A made-up shop in five tables of PostgreSQL, which the server itself fills."""

_FIRST = "'{Mary,James,Linda,Robert,Susan,David,Maria,Daniel,Karen,Paul,Nancy}'::text[]"
_LAST = "'{Smith,Johnson,Garcia,Miller,Davis,Lopez,Wilson,Taylor,Moore,Lee,Hall,Ng,Fox}'::text[]"


def statements(rows):
    """SQL for about that many rows: a tenth are users, and about half are items."""
    users, orders, items, notes = (int(rows * share) for share in (0.1, 0.3, 0.55, 0.05))
    return f"""
    SELECT setseed(0);
    CREATE TYPE status AS ENUM ('new', 'paid', 'sent');
    CREATE TABLE products (id serial, title text NOT NULL, price numeric(8, 2) CHECK (price > 0));
    CREATE TABLE users (
        id serial, full_name varchar(80) NOT NULL, email text NOT NULL CHECK (email LIKE '%@%'),
        phone varchar(20), birth_date date, zip char(5), sex text, password_hash text NOT NULL,
        settings jsonb, created_at timestamptz NOT NULL DEFAULT now());
    CREATE TABLE orders (
        id serial, user_id int NOT NULL, status status NOT NULL, placed_at timestamptz NOT NULL,
        total numeric(10, 2) CHECK (total >= 0));
    CREATE TABLE items (
        id bigserial, order_id int NOT NULL, product_id int NOT NULL,
        quantity smallint CHECK (quantity > 0), price numeric(8, 2));
    CREATE TABLE notes (id serial, user_id int NOT NULL, written_at timestamp, body text);

    INSERT INTO products (title, price)
    SELECT 'Item ' || i, 1 + i % 9000 / 100.0 FROM generate_series(1, 1000) i;
    INSERT INTO users (
        full_name, email, phone, birth_date, zip, sex, password_hash, settings, created_at)
    SELECT first || ' ' || last, lower(first || '.' || last) || i || '@mail.test',
        '+1 415 ' || 2000000 + i, date '1940-01-01' + (random() * 24000)::int,
        10000 + (random() * 89999)::int, CASE WHEN random() < 0.5 THEN 'F' ELSE 'M' END,
        md5(i::text), jsonb_build_object('theme', 'dark', 'backup_email', 'u' || i || '@post.test'),
        timestamptz '2020-01-01Z' + random() * interval '365 days'
    FROM (
        SELECT i, ({_FIRST})[1 + i % 11] AS first, ({_LAST})[1 + i % 13] AS last
        FROM generate_series(1, {users}) i) AS named;
    INSERT INTO orders (user_id, status, placed_at, total)
    SELECT 1 + floor(random() * {users}), (enum_range(NULL::status))[1 + i % 3],
        timestamptz '2021-01-01Z' + random() * interval '1000 days', i % 50000 / 100.0
    FROM generate_series(1, {orders}) i;
    INSERT INTO items (order_id, product_id, quantity, price)
    SELECT 1 + i::int8 * {orders - 1} / {items}, 1 + floor(random() * 1000), 1 + i % 5,
        1 + i % 9000 / 100.0
    FROM generate_series(1, {items}) i;
    INSERT INTO notes (user_id, written_at, body)
    SELECT id, created_at + interval '9 days',
        full_name || ' called about a late parcel. Write back to ' || email || '.'
    FROM users WHERE id <= {notes};

    ALTER TABLE products ADD PRIMARY KEY (id);
    ALTER TABLE users ADD PRIMARY KEY (id), ADD UNIQUE (email);
    ALTER TABLE orders ADD PRIMARY KEY (id), ADD FOREIGN KEY (user_id) REFERENCES users;
    ALTER TABLE items ADD PRIMARY KEY (id), ADD FOREIGN KEY (order_id) REFERENCES orders,
        ADD FOREIGN KEY (product_id) REFERENCES products;
    ALTER TABLE notes ADD PRIMARY KEY (id), ADD FOREIGN KEY (user_id) REFERENCES users;
    CREATE INDEX ON orders (user_id);
    CREATE INDEX ON items (order_id);
    CREATE VIEW spending AS SELECT user_id, sum(total) AS total FROM orders GROUP BY user_id;
    """
