-- The objects that users made: none of the system, of an extension, or that is part of another.
objects AS MATERIALIZED (
    SELECT class::regclass, oid, replace(type, ' object', '') AS type, identity
    FROM (
        SELECT tableoid, oid, oid FROM pg_namespace
        UNION ALL SELECT tableoid, oid, relnamespace FROM pg_class WHERE relkind NOT IN ('i', 'I')
        UNION ALL SELECT tableoid, oid, typnamespace FROM pg_type
        UNION ALL SELECT tableoid, oid, pronamespace FROM pg_proc
        UNION ALL SELECT tableoid, oid, collnamespace FROM pg_collation
        UNION ALL SELECT tableoid, oid, dictnamespace FROM pg_ts_dict
        UNION ALL SELECT tableoid, oid, cfgnamespace FROM pg_ts_config
        UNION ALL SELECT tableoid, oid, stxnamespace FROM pg_statistic_ext
        UNION ALL SELECT tableoid, oid, oprnamespace FROM pg_operator
        UNION ALL SELECT tableoid, oid, opcnamespace FROM pg_opclass
        UNION ALL SELECT tableoid, oid, NULL FROM pg_cast
        UNION ALL SELECT tableoid, oid, NULL FROM pg_event_trigger
        UNION ALL SELECT tableoid, oid, NULL FROM pg_publication
        UNION ALL SELECT tableoid, oid, NULL FROM pg_foreign_server
    ) AS listed(class, oid, namespace), pg_identify_object(class, oid, 0)
    WHERE oid >= 16384
        AND NOT EXISTS (
            SELECT FROM pg_namespace n
            WHERE n.oid = namespace AND (nspname ~ '^pg_' OR nspname = 'information_schema'))
        AND NOT EXISTS (
            SELECT FROM pg_depend
            WHERE classid = class AND objid = listed.oid AND deptype IN ('e', 'i')
                -- A partitioned table depends in this way on its own key.
                AND (refclassid, refobjid) <> (classid, objid))
)
