-- What release 0.2.0 adds.

-- It is one block, because Citus takes several changes to distributed tables in a transaction only in this mode.
DO $migration$ BEGIN
SET LOCAL citus.multi_shard_modify_mode = 'sequential';

-- Whether the service chain has the finding, so that its row cannot vanish unnoticed.
ALTER TABLE findings ADD recorded boolean NOT NULL DEFAULT false;
CREATE INDEX ON findings (tenant) WHERE NOT recorded;

-- An account is a person's for a span of its host's time. The last span never ends.
ALTER TABLE accounts ADD since_ms bigint NOT NULL DEFAULT 0;
ALTER TABLE accounts ADD until_ms bigint NOT NULL DEFAULT 9223372036854775807;
ALTER TABLE accounts DROP CONSTRAINT accounts_pkey;
ALTER TABLE accounts ADD PRIMARY KEY (tenant, host, account, since_ms);

-- `deleted` is what the service chain says. What an expiry deletes waits in `uncounted` until it ends, and so does all
-- that was deleted before this release.
ALTER TABLE tallies ADD uncounted bigint NOT NULL DEFAULT 0;
UPDATE tallies SET uncounted = deleted, deleted = 0 WHERE deleted <> 0;

-- When it last had no backlog. It is kept up only while an erasure waits for that backlog.
ALTER TABLE chains ADD caught_up_ms bigint NOT NULL DEFAULT 0;

-- A rebuild replaces the rows that differ from the service chain.
GRANT DELETE ON seams, enrollments, hosts, people, chains, blocks, policies, holds, expiries, erasures, erased, tallies,
                findings TO countersign_service;

-- Plainer names.
ALTER TABLE stumps RENAME TO expired_leaf_hashes;
ALTER TABLE landmarks RENAME TO pinned_tree_sizes;
ALTER TABLE datemarks RENAME TO age_proofs;
ALTER TABLE shapes RENAME TO action_kinds;
ALTER TABLE outlets RENAME TO delivery_targets;
ALTER TABLE announcements RENAME TO webhook_outbox;
ALTER TABLE petitions RENAME TO approval_requests;
ALTER TABLE tallies RENAME TO daily_counts;
ALTER FUNCTION stump_reach RENAME TO subtree_reach;

-- What the hook of a reported action says of its agent.
ALTER TABLE actors ADD client text, ADD subagent boolean NOT NULL DEFAULT false, ADD permission_mode smallint;
ALTER TABLE attempts ADD conversation uuid, ADD delayed boolean NOT NULL DEFAULT false;
CREATE INDEX ON attempts (conversation, slot, tenant) WHERE conversation IS NOT NULL;

-- An `Action` message with only the resource, the signals and the steps, less their targets. It is what lists show.
ALTER TABLE action_kinds ADD steps bytea NOT NULL DEFAULT '';

-- The same steps for searches, in lower case. Each kind has at least one.
CREATE TABLE action_steps (
    tenant      integer NOT NULL,
    kind        bigint NOT NULL,
    position    smallint NOT NULL,
    effect      smallint NOT NULL,
    -- One bit for each signal's number.
    signals     integer NOT NULL,
    operation   text COLLATE "C",
    destination text COLLATE "C",
    resource    text COLLATE "C",
    PRIMARY KEY (tenant, kind, position)
);
INSERT INTO action_steps
    SELECT tenant, id, 0, effect, 0, lower(operation COLLATE "C"), destination, NULL FROM action_kinds;
CREATE INDEX ON action_steps (tenant, operation) INCLUDE (kind, signals, effect);
CREATE INDEX ON action_steps (tenant, destination) INCLUDE (kind) WHERE destination IS NOT NULL;
CREATE INDEX ON action_steps (tenant, resource) INCLUDE (kind) WHERE resource IS NOT NULL;
CREATE INDEX ON action_steps (tenant, signals) INCLUDE (kind) WHERE signals <> 0;
DROP INDEX shapes_destination_tenant_idx;

-- The targets of an attempt other than its main one, from its first record.
CREATE TABLE other_targets (
    chain    bigint NOT NULL,
    sequence bigint NOT NULL,
    key      bigint NOT NULL,
    tenant   integer NOT NULL,
    slot     integer NOT NULL,
    PRIMARY KEY (tenant, chain, sequence, key)
);
CREATE INDEX ON other_targets (key, slot, tenant);

-- Reports of hooks that the record lacks. The actor's program is the client.
CREATE TABLE missed_reports (
    tenant      integer NOT NULL,
    chain       bigint NOT NULL,
    sequence    bigint NOT NULL,
    since_ms    bigint NOT NULL,
    occurred_ms bigint NOT NULL,
    actor       bigint NOT NULL,
    count       integer NOT NULL,
    PRIMARY KEY (tenant, chain, sequence)
);
CREATE INDEX ON missed_reports (actor, occurred_ms, tenant);

-- Rules and published contracts. A row says only where in the service chain the text stands.
CREATE TABLE rule_versions (
    tenant  integer NOT NULL,
    version integer NOT NULL,
    -- The notice. The text is in the `parts` records before it.
    record  bigint NOT NULL,
    parts   integer NOT NULL,
    PRIMARY KEY (tenant, version)
);

CREATE TABLE published_contracts (
    tenant  integer NOT NULL,
    record  bigint NOT NULL,
    name    text NOT NULL,
    version integer NOT NULL,
    -- Null for a withdrawal.
    digest  bytea,
    PRIMARY KEY (tenant, record)
);

ALTER TABLE enrollments ADD host_labels text[] NOT NULL DEFAULT '{}';
ALTER TABLE hosts ADD labels text[] NOT NULL DEFAULT '{}';
UPDATE hosts h SET labels = ARRAY[lower(e.label COLLATE "C")]
FROM enrollments e WHERE e.tenant = h.tenant AND e.id = h.enrollment AND e.label IS NOT NULL;
-- The last service record that changed its labels or whose its accounts are. Release 0.1.0 kept none.
ALTER TABLE hosts ADD changed_sequence bigint NOT NULL DEFAULT 0;
CREATE INDEX ON hosts (tenant, changed_sequence);
-- The version that it has acknowledged. Null while its gateway is not known to enforce rules.
ALTER TABLE hosts ADD rules_held integer;

ALTER TABLE attempts ADD rules_version integer;
-- The names of the rules that matched, joined by spaces.
ALTER TABLE action_kinds ADD rules text NOT NULL DEFAULT '';
CREATE INDEX ON action_kinds (tenant) WHERE rules <> '';
-- Rules take a name in any letter case, and so do searches. Row-level security keeps an index from serving `lower`.
ALTER TABLE action_kinds ADD lower_name text NOT NULL DEFAULT '';
UPDATE action_kinds SET lower_name = lower(name COLLATE "C");
CREATE INDEX ON action_kinds (lower_name, tenant);
DROP INDEX shapes_name_tenant_idx;
CREATE INDEX ON action_kinds (tenant) WHERE credential IS NOT NULL;

-- Searches take a program's name in any letter case.
ALTER TABLE actors ADD lower_program text NOT NULL DEFAULT '';
UPDATE actors SET lower_program = lower(program COLLATE "C");
CREATE INDEX ON actors (lower_program, tenant);
DROP INDEX actors_program_tenant_idx;

-- Alerts. One goes when the last record that it points to is deleted.
CREATE TABLE alerts (
    tenant        integer NOT NULL,
    id            uuid NOT NULL,
    rule          text NOT NULL,
    -- Null for an alert that is built in.
    rules_version integer,
    -- The rule that an action ran against.
    broken_rule   text,
    severity      smallint NOT NULL,
    raised_ms     bigint NOT NULL,
    count         bigint NOT NULL,
    -- A keyed digest of the rule, the host and the account; and the conversation or session.
    source        uuid,
    scope         uuid,
    -- The service record that it is about, if it has no matches.
    record        bigint,
    PRIMARY KEY (tenant, id)
);
CREATE INDEX ON alerts (tenant, raised_ms);
CREATE INDEX ON alerts (source, tenant) WHERE source IS NOT NULL;
CREATE INDEX ON alerts (scope, tenant) WHERE scope IS NOT NULL;

CREATE TABLE alert_matches (
    chain          bigint NOT NULL,
    -- The attempt's first record, and the record in which the match was seen.
    first_sequence bigint NOT NULL,
    sequence       bigint NOT NULL,
    source         uuid NOT NULL,
    alert          uuid NOT NULL,
    -- Null for missed reports.
    call           uuid,
    tenant         integer NOT NULL,
    PRIMARY KEY (tenant, chain, first_sequence, source)
);
CREATE INDEX ON alert_matches (chain, sequence, tenant);
CREATE INDEX ON alert_matches (alert, chain, first_sequence, tenant);

-- The first leaf that has not been looked at for alerts.
CREATE TABLE alert_cursors (
    tenant integer PRIMARY KEY,
    leaf   bigint NOT NULL
);
INSERT INTO alert_cursors SELECT tenant, size FROM logs;

-- The act that closed an alert or acknowledged a finding.
CREATE TABLE acknowledgements (
    tenant     integer NOT NULL,
    id         uuid NOT NULL,
    record     bigint NOT NULL,
    at_ms      bigint NOT NULL,
    -- Null for a finding.
    resolution text,
    PRIMARY KEY (tenant, id)
);

ALTER TABLE attempts ADD delayed_seconds integer;
-- When it acknowledged the last change to its list, by its own clock.
ALTER TABLE hosts ADD held_ms bigint NOT NULL DEFAULT 0;

ALTER TABLE webhooks ADD kinds text[] NOT NULL DEFAULT '{finding}', ADD severity smallint NOT NULL DEFAULT 1,
    ADD format text NOT NULL DEFAULT 'standard';
-- A finding or an alert.
ALTER TABLE webhook_outbox RENAME finding TO subject;

-- Requests for all that is held about a person.
CREATE TABLE data_requests (
    tenant integer NOT NULL,
    id     uuid NOT NULL,
    record bigint NOT NULL,
    person text NOT NULL,
    PRIMARY KEY (tenant, id)
);

-- How far the scheduled full verification has got, under a keyed digest, and since when a replica has been at it.
ALTER TABLE logs ADD pass text, ADD pass_claimed_ms bigint NOT NULL DEFAULT 0;

ALTER TABLE policies ADD keep_routine_months integer NOT NULL DEFAULT 0, ADD keep_routine_ms bigint NOT NULL DEFAULT 0;
ALTER TABLE expiries ADD routine boolean NOT NULL DEFAULT false;

-- The search rows of inventories. One with no client begins an inventory, and has the gateway's version.
CREATE TABLE inventory (
    tenant          integer NOT NULL,
    chain           bigint NOT NULL,
    sequence        bigint NOT NULL,
    occurred_ms     bigint NOT NULL,
    host            uuid NOT NULL,
    account         text,
    client          text,
    version         text,
    cause           smallint,
    -- A line for each MCP server: its name, transport and host, and whether it is wrapped.
    servers         text NOT NULL,
    servers_dropped bigint NOT NULL,
    credential_files bigint NOT NULL,
    PRIMARY KEY (tenant, chain, sequence)
);
CREATE INDEX ON inventory (host, chain, sequence, tenant) WHERE client IS NULL;

ALTER TABLE enrollments ADD account_pattern text;
-- The accounts that the pattern has mapped, each of which it maps only once.
ALTER TABLE hosts ADD account_pattern text, ADD accounts_mapped text[] NOT NULL DEFAULT '{}';
GRANT DELETE ON people TO countersign_service;

-- Neighbouring leaves of the log with their records, an element of each array for each leaf. No run crosses a multiple
-- of 64 leaves.
CREATE TABLE runs (
    tenant          integer NOT NULL,
    last_index      bigint NOT NULL,
    indexes         bigint[] NOT NULL,
    chains          uuid[] NOT NULL,
    first_sequences bigint[] NOT NULL,
    last_sequences  bigint[] NOT NULL,
    times           bigint[] NOT NULL,
    -- How many entries of its pack are records, and not their digests. Null once it has no pack.
    kept            integer[] NOT NULL,
    -- How many of those are marked routine, until a sweep has dealt with them.
    routine         integer[] NOT NULL,
    -- Where its bytes end in `heads` and in `packs`.
    head_ends       integer[] NOT NULL,
    pack_ends       integer[] NOT NULL,
    tenant_id       bytea NOT NULL,
    -- What the other columns do not say of each leaf, and the hashes that the run does not determine.
    heads           bytea NOT NULL,
    packs           bytea NOT NULL,
    PRIMARY KEY (tenant, last_index)
) WITH (autovacuum_vacuum_scale_factor = 0.02, toast.autovacuum_vacuum_scale_factor = 0.02);
-- The arrays stay in the row. Signatures and ciphertext do not compress, and one leaf's can then be read alone.
ALTER TABLE runs ALTER indexes SET STORAGE MAIN, ALTER chains SET STORAGE MAIN, ALTER first_sequences SET STORAGE MAIN,
    ALTER last_sequences SET STORAGE MAIN, ALTER times SET STORAGE MAIN, ALTER kept SET STORAGE MAIN,
    ALTER routine SET STORAGE MAIN, ALTER head_ends SET STORAGE MAIN, ALTER pack_ends SET STORAGE MAIN,
    ALTER tenant_id SET STORAGE MAIN, ALTER heads SET STORAGE EXTERNAL, ALTER packs SET STORAGE EXTERNAL;

-- A chain's leaves, in order: the last record under each, and its index. `part` is that record's number over 64.
CREATE TABLE chain_leaves (
    tenant    integer NOT NULL,
    chain     uuid NOT NULL,
    part      bigint NOT NULL,
    sequences bigint[] NOT NULL,
    indexes   bigint[] NOT NULL,
    PRIMARY KEY (tenant, chain, part)
);

-- Below this leaf, short runs have been joined.
ALTER TABLE logs ADD compacted_size bigint NOT NULL DEFAULT 0;

-- The last record of the job chain, and the last that the mirror has.
ALTER TABLE logs ADD job_sequence bigint NOT NULL DEFAULT 0, ADD mirrored_job_sequence bigint NOT NULL DEFAULT 0;

-- `migrate` goes on to copy these into runs, and then drops them. A server of release 0.1.0 can no longer add to them.
ALTER TABLE leaves RENAME TO old_leaves;
ALTER TABLE batches RENAME TO old_batches;

DO $$
DECLARE
    name text;
BEGIN
    FOREACH name IN ARRAY ARRAY['runs', 'chain_leaves', 'inventory', 'action_steps', 'other_targets', 'missed_reports', 'rule_versions', 'published_contracts',
        'alerts', 'alert_matches', 'alert_cursors', 'acknowledgements', 'data_requests'] LOOP
        EXECUTE format('ALTER TABLE %I ENABLE ROW LEVEL SECURITY', name);
        EXECUTE format($policy$CREATE POLICY one_tenant ON %I
            USING (tenant = current_setting('countersign.tenant')::integer)$policy$, name);
        EXECUTE format('GRANT SELECT, INSERT, DELETE ON %I TO countersign_service', name);
    END LOOP;
END $$;
GRANT UPDATE ON chain_leaves, alerts, alert_cursors, acknowledgements TO countersign_service;

END $migration$;
