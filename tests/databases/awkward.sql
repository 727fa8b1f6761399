-- Constraints, types and keys that a staging copy must survive. No canary may reach the copy.
CREATE TYPE mood AS ENUM ('calm', 'cross');
CREATE DOMAIN e164 AS text CHECK (VALUE ~ '^\+1[0-9]{10}$');
CREATE TABLE schema_migrations (version text PRIMARY KEY);
CREATE TABLE countries (code char(2) PRIMARY KEY, name text NOT NULL);
CREATE TABLE settings (key text PRIMARY KEY, value text NOT NULL);
CREATE TABLE rooms (id serial PRIMARY KEY, name text NOT NULL);
CREATE TABLE "Customers" (
    "Id" bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    first_name varchar(12) NOT NULL, last_name text NOT NULL CHECK (last_name ~ '^[A-Za-z]+$'),
    full_name text GENERATED ALWAYS AS (first_name || ' ' || last_name) STORED,
    email text NOT NULL UNIQUE, phone e164 NOT NULL UNIQUE,
    ssn char(11) NOT NULL UNIQUE CHECK (ssn ~ '^\d{3}-\d{2}-\d{4}$'),
    api_token uuid NOT NULL UNIQUE, password char(32) NOT NULL CHECK (length(password) = 32),
    mood mood NOT NULL, country char(2) NOT NULL REFERENCES countries, last_ip inet NOT NULL,
    other_emails text[] NOT NULL, tags text[], photo bytea NOT NULL, spot point NOT NULL,
    "it's; odd" text NOT NULL, zq integer NOT NULL CHECK (zq BETWEEN 10 AND 99),
    lo integer NOT NULL, hi integer NOT NULL, CHECK (lo < hi), salary numeric(10, 2) NOT NULL,
    extra jsonb NOT NULL CHECK (jsonb_typeof(extra) = 'object'),
    born date NOT NULL CHECK (born <= current_date), valid_to timestamptz NOT NULL,
    friend_ids bigint[], paid_by integer);
CREATE UNIQUE INDEX ON "Customers" (lower(email));
CREATE TABLE friendships (a bigint REFERENCES "Customers", b bigint REFERENCES "Customers",
    PRIMARY KEY (a, b), CHECK (a < b));
CREATE TABLE invoices (number text PRIMARY KEY CHECK (number ~ '^INV-[0-9]{6}$'),
    customer_email text NOT NULL REFERENCES "Customers" (email), issued date NOT NULL
    CHECK (issued >= '2024-01-01'), due date NOT NULL, CHECK (due > issued));
CREATE TABLE invoice_lines (number text REFERENCES invoices, line smallint, amount numeric NOT NULL,
    PRIMARY KEY (number, line));
CREATE TABLE refunds (id uuid PRIMARY KEY, number text NOT NULL, line smallint NOT NULL,
    paid_at timestamp NOT NULL, FOREIGN KEY (number, line) REFERENCES invoice_lines);
CREATE TABLE bookings (id serial PRIMARY KEY, customer_id bigint NOT NULL, room_id integer NOT NULL,
    day date NOT NULL, UNIQUE (room_id, day));
CREATE TABLE comments (id serial PRIMARY KEY, subject_type text NOT NULL, subject_id integer NOT NULL,
    body varchar(60) NOT NULL CHECK (length(body) >= 10));
CREATE TABLE "sign-ups; old" (email text, at timestamptz);
CREATE TABLE events (customer_id bigint NOT NULL REFERENCES "Customers", at timestamptz NOT NULL)
    PARTITION BY RANGE (at);
CREATE TABLE events_24 PARTITION OF events FOR VALUES FROM ('2024-01-01') TO ('2025-01-01');
CREATE TABLE events_25 PARTITION OF events FOR VALUES FROM ('2025-01-01') TO ('2026-01-01');
CREATE TABLE unused (id serial PRIMARY KEY, customer_id bigint REFERENCES "Customers", email text);

INSERT INTO schema_migrations SELECT 20240101120000 + n FROM generate_series(1, 40) n;
INSERT INTO countries VALUES ('JO', 'Jordan'), ('ZA', 'South Africa'), ('PE', 'Peru');
INSERT INTO settings VALUES ('title', 'Shop'), ('stripe_secret', 'canary');
INSERT INTO rooms (name) VALUES ('North'), ('South');
INSERT INTO "Customers" (first_name, last_name, email, phone, ssn, api_token, password, mood, country,
    last_ip, other_emails, tags, photo, spot, "it's; odd", zq, lo, hi, salary, extra, born, valid_to)
    SELECT 'Canary',
    'Canary' || translate(n::text, '0123456789', 'abcdefghij'), 'canary' || n || '@mail.example',
    '+1' || (4155550000 + n), '321-45-' || (1000 + n), md5('t' || n)::uuid, md5(n::text), 'calm',
    (ARRAY['JO', 'ZA', 'PE'])[1 + n % 3], ('10.1.2.' || n)::inet, ARRAY['canary' || n || '@b.example'],
    ARRAY['vip'], 'canary', point(n, n), 'canary ' || n, 10 + n % 90, n, 2 * n, 30000 + 137.5 * n,
    jsonb_build_object('plan', 'pro', 'kin', jsonb_build_object('name', 'Canary', 'lat', 52.1234)),
    date '1970-03-01' + 61 * n, CASE WHEN n % 2 = 0 THEN 'infinity' ELSE now() END
    FROM generate_series(1, 120) n;
UPDATE "Customers" SET friend_ids = ARRAY["Id" % 120 + 1], paid_by = "Id" % 3 + 1;
INSERT INTO friendships SELECT n, n + 7 FROM generate_series(1, 100) n;
INSERT INTO invoices SELECT 'INV-' || (100000 + n), 'canary' || n || '@mail.example',
    date '2024-01-01' + 3 * (n - 1), date '2024-01-02' + 3 * n FROM generate_series(1, 120) n;
INSERT INTO invoice_lines SELECT number, n, 9.5 * n FROM invoices, generate_series(1, 2) n;
INSERT INTO refunds SELECT md5(number)::uuid, number, 2, due + time '10:00' FROM invoices;
INSERT INTO bookings (customer_id, room_id, day)
    SELECT 1 + n % 120, 1 + n % 2, date '2024-03-01' + n / 2 FROM generate_series(1, 600) n;
INSERT INTO comments (subject_type, subject_id, body) SELECT (ARRAY['Room', 'Booking'])[1 + n % 2],
    CASE WHEN n % 2 = 0 THEN 1 ELSE n END, 'Canary liked it, and said so ' || n || ' times.'
    FROM generate_series(1, 60) n;
INSERT INTO "sign-ups; old" SELECT 'canary' || n || '@c.example', now() FROM generate_series(1, 30) n;
INSERT INTO events SELECT n, timestamptz '2024-01-01' + n * interval '5 days' FROM generate_series(1, 120) n;
