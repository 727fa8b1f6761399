-- The statements that make a database's structure again, with the step that each belongs to.
-- Those from step 20 on wait for the rows. One without SQL names what a copy does not get.
relations AS (
    SELECT type, identity, c.*,
        coalesce(' WITH (' || array_to_string(reloptions, ', ') || ')', '') AS options
    FROM objects o JOIN pg_class c ON class = c.tableoid AND o.oid = c.oid
    WHERE relkind IN ('r', 'p', 'v', 'm')
),
types AS (
    SELECT identity, t.* FROM objects o JOIN pg_type t ON class = t.tableoid AND o.oid = t.oid
),
sequences AS (
    SELECT s.*, seqrelid::regclass::text AS identity, format(
        'INCREMENT %s MINVALUE %s MAXVALUE %s START %s CACHE %s %sCYCLE', seqincrement, seqmin,
        seqmax, seqstart, seqcache, CASE WHEN NOT seqcycle THEN 'NO ' END) AS options,
        deptype, refobjid AS owner, refobjsubid AS owner_column
    FROM pg_sequence s LEFT JOIN pg_depend ON classid = 'pg_class'::regclass AND objid = seqrelid
        AND refclassid = classid AND deptype IN ('a', 'i')
    WHERE (classid, refobjid) IN (SELECT class, oid FROM objects)
        OR ('pg_class'::regclass, seqrelid) IN (SELECT class, oid FROM objects)
),
columns AS (
    SELECT attrelid, string_agg(concat(
        quote_ident(attname), ' ', format_type(atttypid, atttypmod),
        CASE WHEN attcollation <> typcollation THEN ' COLLATE ' || attcollation::regcollation END,
        CASE WHEN attnotnull THEN ' NOT NULL' END,
        CASE WHEN attgenerated <> '' THEN format(
            ' GENERATED ALWAYS AS (%s) %s', pg_get_expr(adbin, adrelid),
            CASE attgenerated WHEN 's' THEN 'STORED' END) END,
        CASE WHEN s.deptype = 'i' THEN format(
            ' GENERATED %s AS IDENTITY (SEQUENCE NAME %s %s)',
            CASE attidentity WHEN 'a' THEN 'ALWAYS' ELSE 'BY DEFAULT' END, s.identity, s.options)
        END), ', ' ORDER BY attnum) AS list
    FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
        LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
        LEFT JOIN sequences s ON (owner, owner_column) = (attrelid, attnum) AND deptype = 'i'
    WHERE attrelid >= 16384 AND attnum > 0 AND NOT attisdropped GROUP BY attrelid
),
statements(step, place, what, sql) AS (
    SELECT 1, oid, 'schema ' || identity, 'CREATE SCHEMA IF NOT EXISTS ' || identity
    FROM objects WHERE type = 'schema' AND identity <> 'public'

    UNION ALL SELECT 2, oid, 'extension ' || extname, format(
        'CREATE EXTENSION IF NOT EXISTS %I SCHEMA %s', extname, extnamespace::regnamespace)
    FROM pg_extension WHERE extname <> 'plpgsql'

    -- The column that has the locale differs between versions.
    UNION ALL SELECT 3, o.oid, 'collation ' || identity, format(
        'CREATE COLLATION %s (provider = %s, deterministic = %L, %s)', identity,
        CASE collprovider WHEN 'i' THEN 'icu' WHEN 'b' THEN 'builtin' ELSE 'libc' END,
        collisdeterministic::text,
        CASE collprovider WHEN 'c' THEN format('lc_collate = %L, lc_ctype = %L', collcollate, collctype)
        ELSE concat_ws(', rules = ', format('locale = %L', coalesce(
            to_jsonb(c) ->> 'colllocale', to_jsonb(c) ->> 'colliculocale', collcollate)),
            quote_literal(to_jsonb(c) ->> 'collicurules')) END)
    FROM objects o JOIN pg_collation c ON class = c.tableoid AND o.oid = c.oid

    UNION ALL SELECT 3, o.oid, type || ' ' || identity, format(
        'CREATE TEXT SEARCH DICTIONARY %s (TEMPLATE = %s%s)', identity,
        (pg_identify_object('pg_ts_template'::regclass, dicttemplate, 0)).identity,
        ', ' || dictinitoption)
    FROM objects o JOIN pg_ts_dict d ON class = d.tableoid AND o.oid = d.oid

    UNION ALL SELECT 3, o.oid, type || ' ' || identity, format(
        'CREATE TEXT SEARCH CONFIGURATION %s (PARSER = %s)%s', identity,
        (pg_identify_object('pg_ts_parser'::regclass, cfgparser, 0)).identity,
        (SELECT string_agg(format(
            '; ALTER TEXT SEARCH CONFIGURATION %s ADD MAPPING FOR %I WITH %s', identity, alias, list), '')
        FROM ts_token_type(cfgparser) JOIN (
            SELECT maptokentype, string_agg(mapdict::regdictionary::text, ', ' ORDER BY mapseqno) AS list
            FROM pg_ts_config_map WHERE mapcfg = c.oid GROUP BY 1) AS maps ON maptokentype = tokid))
    FROM objects o JOIN pg_ts_config c ON class = c.tableoid AND o.oid = c.oid

    UNION ALL SELECT 4, oid, 'type ' || identity, CASE typtype
        WHEN 'e' THEN format('CREATE TYPE %s AS ENUM (%s)', identity, (
            SELECT string_agg(quote_literal(enumlabel), ', ' ORDER BY enumsortorder)
            FROM pg_enum WHERE enumtypid = t.oid))
        WHEN 'c' THEN format(
            'CREATE TYPE %s AS (%s)', identity, (SELECT list FROM columns WHERE attrelid = typrelid))
        WHEN 'r' THEN (
            SELECT format('CREATE TYPE %s AS RANGE (subtype = %s%s)', identity, rngsubtype::regtype,
                ', subtype_diff = ' || nullif(rngsubdiff::oid, 0)::regproc)
            FROM pg_range WHERE rngtypid = t.oid)
        WHEN 'd' THEN concat(
            'CREATE DOMAIN ', identity, ' AS ', format_type(typbasetype, typtypmod),
            (SELECT ' COLLATE ' || t.typcollation::regcollation FROM pg_type below
            WHERE below.oid = t.typbasetype AND below.typcollation <> t.typcollation),
            CASE WHEN typnotnull THEN ' NOT NULL' END, ' DEFAULT ' || pg_get_expr(typdefaultbin, 0),
            (SELECT string_agg(format(' CONSTRAINT %I %s', conname, pg_get_constraintdef(c.oid)), '')
            FROM pg_constraint c WHERE contypid = t.oid AND contype = 'c' AND convalidated)) END
    FROM types t

    UNION ALL SELECT 4, seqrelid, 'sequence ' || identity, format(
        'CREATE SEQUENCE %s AS %s %s', identity, seqtypid::regtype, options)
    FROM sequences WHERE deptype IS DISTINCT FROM 'i'

    UNION ALL SELECT 4, oid, type || ' ' || identity, pg_get_functiondef(oid)
    FROM objects WHERE type IN ('function', 'procedure')

    UNION ALL SELECT 4, oid, 'aggregate ' || identity, CASE aggkind WHEN 'n' THEN format(
        'CREATE AGGREGATE %s (%s) (%s)', aggfnoid,
        coalesce(nullif(pg_get_function_arguments(oid), ''), '*'), concat_ws(', ',
            'sfunc = ' || aggtransfn, 'stype = ' || aggtranstype::regtype,
            'finalfunc = ' || nullif(aggfinalfn::oid, 0)::regproc,
            CASE WHEN aggfinalextra THEN 'finalfunc_extra' END,
            'combinefunc = ' || nullif(aggcombinefn::oid, 0)::regproc,
            'initcond = ' || quote_literal(agginitval))) END
    FROM objects JOIN pg_aggregate ON type = 'aggregate' AND oid = aggfnoid

    UNION ALL SELECT 4, oid, 'table ' || identity, format(
        'CREATE %sTABLE %s (%s)%s%s', CASE relpersistence WHEN 'u' THEN 'UNLOGGED ' END, identity,
        list, ' PARTITION BY ' || pg_get_partkeydef(oid), options)
    FROM relations LEFT JOIN columns ON attrelid = oid WHERE relkind IN ('r', 'p')

    UNION ALL SELECT 4, oid, type || ' ' || identity, format(
        'CREATE %s %s%s AS %s%s', type, identity, options, rtrim(pg_get_viewdef(oid), ';'),
        CASE relkind WHEN 'm' THEN ' WITH NO DATA' END)
    FROM relations WHERE relkind IN ('v', 'm')

    UNION ALL SELECT 5, (r.oid::int8 + inhseqno)::oid, 'table ' || identity, CASE
        WHEN relispartition THEN format('ALTER TABLE %s ATTACH PARTITION %s %s',
            inhparent::regclass, identity, pg_get_expr(relpartbound, oid))
        ELSE format('ALTER TABLE %s INHERIT %s', identity, inhparent::regclass) END
    FROM relations r JOIN pg_inherits ON inhrelid = oid

    UNION ALL SELECT 6, d.oid, format('default of %s.%I', identity, attname), format(
        'ALTER TABLE ONLY %s ALTER %I SET DEFAULT %s', identity, attname, pg_get_expr(adbin, adrelid))
    FROM relations r JOIN pg_attrdef d ON adrelid = r.oid
        JOIN pg_attribute ON attrelid = adrelid AND attnum = adnum AND attgenerated = ''

    UNION ALL SELECT 6, seqrelid, 'sequence ' || identity, format(
        'ALTER SEQUENCE %s OWNED BY %s.%I', identity, owner::regclass, attname)
    FROM sequences JOIN pg_attribute ON (attrelid, attnum) = (owner, owner_column) WHERE deptype = 'a'

    -- A check that calls a function may look at other tables, and one that is not valid allows
    -- the rows that are there. Any other is cheapest while the rows are loaded.
    UNION ALL SELECT CASE
        WHEN contype = 'f' THEN 24
        WHEN contype = 'c' AND convalidated AND NOT EXISTS (
            SELECT FROM pg_depend WHERE classid = c.tableoid AND objid = c.oid
                AND refclassid = 'pg_proc'::regclass) THEN 7
        ELSE 20 END,
        c.oid, format('constraint %I of %s', conname, identity), format(
            'ALTER TABLE %s%s ADD CONSTRAINT %I %s', CASE WHEN contype NOT IN ('c', 'f') THEN 'ONLY ' END,
            identity, conname, pg_get_constraintdef(c.oid))
    FROM relations r JOIN pg_constraint c ON conrelid = r.oid
    WHERE contype IN ('p', 'u', 'x') OR contype = 'c' AND conislocal OR contype = 'f' AND conparentid = 0

    UNION ALL SELECT 20, c.oid, format('constraint %I of %s', conname, identity), format(
        'ALTER DOMAIN %s ADD CONSTRAINT %I %s', identity, conname, pg_get_constraintdef(c.oid))
    FROM types t JOIN pg_constraint c ON contypid = t.oid AND NOT convalidated

    UNION ALL SELECT 21, indexrelid, 'index ' || indexrelid::regclass, pg_get_indexdef(indexrelid)
    FROM relations JOIN pg_index ON indrelid = oid AND (indisvalid OR relkind = 'p')
    WHERE indexrelid NOT IN (SELECT conindid FROM pg_constraint WHERE contype IN ('p', 'u', 'x'))

    UNION ALL SELECT 22, indexrelid, 'index ' || indexrelid::regclass, format(
        'ALTER INDEX %s ATTACH PARTITION %s', inhparent::regclass, indexrelid::regclass)
    FROM relations JOIN pg_index ON indrelid = oid JOIN pg_inherits ON inhrelid = indexrelid

    UNION ALL SELECT 22, oid, 'statistics ' || identity, pg_get_statisticsobjdef(oid)
    FROM objects WHERE type = 'statistics'

    -- The source's statistics hold its commonest values, so the copy gathers its own.
    UNION ALL SELECT 23, oid, 'statistics of ' || identity, 'ANALYZE ' || identity
    FROM relations WHERE relkind IN ('r', 'p') AND NOT relispartition

    UNION ALL SELECT 25, oid, type || ' ' || identity, 'REFRESH MATERIALIZED VIEW ' || identity
    FROM relations WHERE relkind = 'm' AND relispopulated

    -- A sequence goes on from where it was, or after the keys of the columns that it fills.
    UNION ALL SELECT 25, seqrelid, 'sequence ' || identity, format(
        'SELECT setval(%L, least(greatest(last, %s), %s)::int8) FROM (SELECT %s(%L::numeric%s)) '
        || 'AS found(last) WHERE last %s %s', identity, seqmin, seqmax,
        CASE WHEN seqincrement > 0 THEN 'greatest' ELSE 'least' END,
        CASE WHEN has_sequence_privilege(seqrelid, 'SELECT, USAGE')
            THEN pg_sequence_last_value(seqrelid) END,
        (SELECT string_agg(format(', (SELECT %s(%I)::numeric FROM %s)',
            CASE WHEN seqincrement > 0 THEN 'max' ELSE 'min' END, attname, r.identity), '')
        FROM relations r JOIN pg_attribute ON attrelid = r.oid AND relkind IN ('r', 'p')
            JOIN pg_type t ON t.oid = atttypid AND typcategory = 'N'
        WHERE (attrelid, attnum) IN (
            SELECT owner, owner_column
            UNION SELECT adrelid, adnum FROM pg_attrdef d JOIN pg_depend
                ON classid = d.tableoid AND objid = d.oid AND refobjid = seqrelid)),
        CASE WHEN seqincrement > 0 THEN '>=' ELSE '<=' END, seqstart)
    FROM sequences

    UNION ALL SELECT 26, t.oid, format('trigger %I of %s', tgname, identity),
        pg_get_triggerdef(t.oid) || CASE tgenabled WHEN 'O' THEN '' ELSE format(
            '; ALTER TABLE %s %s TRIGGER %I', identity, CASE tgenabled
                WHEN 'D' THEN 'DISABLE' WHEN 'R' THEN 'ENABLE REPLICA' ELSE 'ENABLE ALWAYS' END, tgname) END
    FROM relations r JOIN pg_trigger t ON tgrelid = r.oid AND NOT tgisinternal AND tgparentid = 0

    UNION ALL SELECT 26, w.oid, format('rule %I of %s', rulename, identity),
        rtrim(pg_get_ruledef(w.oid), ';') || CASE ev_enabled
            WHEN 'D' THEN format('; ALTER TABLE %s DISABLE RULE %I', identity, rulename) ELSE '' END
    FROM relations r JOIN pg_rewrite w ON ev_class = r.oid AND rulename <> '_RETURN'

    UNION ALL SELECT 27, objoid, 'comment on ' || found.identity, format(
        'COMMENT ON %s %s IS %L',
        regexp_replace(found.type, '.* (?=column|constraint)| object', ''), found.identity, description)
    FROM pg_description, pg_identify_object(classoid, objoid, objsubid) AS found
    WHERE objoid >= 16384 AND found.identity <> 'public' AND (classoid, objoid) IN (
        SELECT class, oid FROM objects
        WHERE type ~ '^(schema|table|view|materialized|sequence|type|function|procedure|collation)'
        UNION ALL SELECT 'pg_class'::regclass, indexrelid
            FROM pg_index JOIN relations ON indrelid = oid AND indisvalid
        UNION ALL SELECT c.tableoid, c.oid
            FROM pg_constraint c JOIN relations r ON conrelid = r.oid AND contype <> 'n'
        UNION ALL SELECT t.tableoid, t.oid FROM pg_trigger t JOIN relations r ON tgrelid = r.oid)

    -- Roles belong to the server. A policy is made for those of its roles that the target has.
    UNION ALL SELECT 28, p.oid, format('policy %I of %s', polname, identity), format('DO %L', format(
        'DECLARE roles text := (SELECT string_agg(quote_ident(name), '', '') FROM unnest(%L::text[]) '
        || 'AS name WHERE name = ''public'' OR name IN (SELECT rolname FROM pg_roles)); '
        || 'BEGIN IF roles IS NOT NULL THEN EXECUTE %L || roles || %L; END IF; END',
        ARRAY(SELECT CASE role WHEN 0 THEN 'public' ELSE pg_get_userbyid(role) END FROM unnest(polroles) AS role),
        format('CREATE POLICY %I ON %s AS %s FOR %s TO ', polname, identity,
            CASE WHEN polpermissive THEN 'PERMISSIVE' ELSE 'RESTRICTIVE' END,
            CASE polcmd WHEN 'r' THEN 'SELECT' WHEN 'a' THEN 'INSERT' WHEN 'w' THEN 'UPDATE'
                WHEN 'd' THEN 'DELETE' ELSE 'ALL' END),
        concat(' USING (' || pg_get_expr(polqual, polrelid) || ')',
            ' WITH CHECK (' || pg_get_expr(polwithcheck, polrelid) || ')')))
    FROM relations r JOIN pg_policy p ON polrelid = r.oid

    UNION ALL SELECT 29, oid, 'row security of ' || identity, format(
        'ALTER TABLE %s ENABLE ROW LEVEL SECURITY%s', identity,
        CASE WHEN relforcerowsecurity THEN ', FORCE ROW LEVEL SECURITY' END)
    FROM relations WHERE relrowsecurity

    UNION ALL SELECT 30, oid, type || ' ' || identity, NULL
    FROM objects WHERE type ~ '^(foreign table|operator|cast|event trigger|publication|server)'

    UNION ALL SELECT 30, 0, 'large objects', NULL WHERE EXISTS (SELECT FROM pg_largeobject_metadata)
)
SELECT step, what, sql FROM statements ORDER BY step, place
