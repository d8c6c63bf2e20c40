-- Times are milliseconds since 1970, as they are in the signed bytes.
-- There are no foreign keys: rows are written under one lock per tenant, and checked by verification.

-- The keys that can be rotated. The mirror has a copy.
CREATE TABLE keyring (
    only_row    boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    deployment  uuid NOT NULL,
    serial      bigint NOT NULL,
    wrapped_key text NOT NULL,
    contents    bytea NOT NULL
);

CREATE TABLE tenants (
    -- Not from a sequence: a restore would wind that back, under servers that remember the numbers.
    number       integer PRIMARY KEY,
    id           uuid NOT NULL UNIQUE,
    name         text NOT NULL UNIQUE,
    wrapped_keys bytea NOT NULL,
    suspended    boolean NOT NULL DEFAULT false
);

-- The truth: the log, and the records under each of its heads.

-- Every write to a tenant's log locks this row first, so log order is commit order.
CREATE TABLE logs (
    tenant              integer PRIMARY KEY,
    generation          integer NOT NULL DEFAULT 1,
    size                bigint NOT NULL DEFAULT 0,
    frontier            bytea NOT NULL DEFAULT '',
    time_ms             bigint NOT NULL DEFAULT 0,
    checkpoint          text,
    checkpoint_frontier bytea NOT NULL DEFAULT '',
    -- Set when someone holds a checkpoint that this log lacks, to the furthest such checkpoint.
    halted_generation   integer,
    halted_size         bigint,
    -- The newest that the service chain has declared.
    sealing_key         integer NOT NULL DEFAULT 1,
    mirrored_sequence   bigint NOT NULL DEFAULT 0,
    verified_size       bigint NOT NULL DEFAULT 0,
    verified_all_ms     bigint NOT NULL,
    -- Leaves below this may have expired.
    expired_size        bigint NOT NULL DEFAULT 0,
    -- Of all that had to wait, for the trust file.
    shortest_wait_ms    bigint
);

CREATE TABLE leaves (
    tenant         integer NOT NULL,
    index          bigint NOT NULL,
    chain          uuid NOT NULL,
    first_sequence bigint NOT NULL,
    last_sequence  bigint NOT NULL,
    time_ms        bigint NOT NULL,
    leaf           bytea NOT NULL,
    -- The hashes of the subtrees that end with this leaf, by height.
    subtrees       bytea NOT NULL,
    PRIMARY KEY (tenant, index)
);
CREATE INDEX ON leaves (tenant, chain, last_sequence);

CREATE TABLE batches (
    tenant integer NOT NULL,
    leaf   bigint NOT NULL,
    pack   bytea NOT NULL,
    -- How many of its entries are records, and not their digests.
    kept   integer NOT NULL DEFAULT 0,
    PRIMARY KEY (tenant, leaf)
);
-- Ciphertext does not compress.
ALTER TABLE batches ALTER pack SET STORAGE EXTERNAL;

-- The subtree hashes of an expired leaf, kept while a leaf within its reach needs them for a proof.
CREATE TABLE stumps (
    tenant   integer NOT NULL,
    index    bigint NOT NULL,
    subtrees bytea NOT NULL,
    PRIMARY KEY (tenant, index)
);
-- The width of the largest subtree that ends with a leaf.
CREATE FUNCTION stump_reach(index bigint) RETURNS bigint IMMUTABLE RETURN (index + 1) & -(index + 1);

-- Sizes whose last leaf outlives expiry: those of certificates, and of exported checkpoints.
CREATE TABLE landmarks (
    tenant integer NOT NULL,
    size   bigint NOT NULL,
    PRIMARY KEY (tenant, size)
);

-- Cosigned checkpoints set aside, to date the leaves under them when those expire.
CREATE TABLE datemarks (
    tenant     integer NOT NULL,
    witness    text NOT NULL,
    generation integer NOT NULL,
    size       bigint NOT NULL,
    time_ms    bigint NOT NULL,
    note       text NOT NULL,
    PRIMARY KEY (tenant, witness, generation, size)
);

CREATE TABLE cosignatures (
    tenant     integer NOT NULL,
    witness    text NOT NULL,
    generation integer NOT NULL,
    size       bigint NOT NULL,
    checkpoint text NOT NULL,
    line       text NOT NULL,
    PRIMARY KEY (tenant, witness, generation, size)
);

-- What the service chain has declared.

-- Where each generation after the first went on from.
CREATE TABLE seams (
    tenant     integer NOT NULL,
    generation integer NOT NULL,
    kept_size  bigint NOT NULL,
    PRIMARY KEY (tenant, generation)
);

CREATE TABLE enrollments (
    tenant        integer NOT NULL,
    id            uuid NOT NULL,
    secret_digest bytea NOT NULL,
    owner         text,
    label         text,
    issued_by     text NOT NULL,
    uses          integer NOT NULL,
    uses_left     integer NOT NULL,
    expires_ms    bigint NOT NULL,
    withdrawn_ms  bigint,
    PRIMARY KEY (tenant, id),
    UNIQUE (tenant, secret_digest)
);

CREATE TABLE hosts (
    tenant      integer NOT NULL,
    id          uuid NOT NULL,
    signing_key bytea NOT NULL,
    name        text NOT NULL DEFAULT '',
    owner       text,
    enrollment  uuid NOT NULL,
    enrolled_ms bigint NOT NULL,
    revoked_ms  bigint,
    ephemeral   boolean NOT NULL DEFAULT false,
    -- `retired` or `abandoned`, if that is why it was revoked.
    ending      text,
    -- The sequence of the newest block list that it has acknowledged.
    blocks_held bigint NOT NULL DEFAULT 0,
    PRIMARY KEY (tenant, id)
);
CREATE INDEX ON hosts (tenant, owner);
CREATE INDEX ON hosts (tenant) WHERE ephemeral AND revoked_ms IS NULL;

CREATE TABLE accounts (
    tenant  integer NOT NULL,
    host    uuid NOT NULL,
    account text NOT NULL,
    person  text NOT NULL,
    PRIMARY KEY (tenant, host, account)
);
CREATE INDEX ON accounts (tenant, person);

CREATE TABLE people (
    tenant       integer NOT NULL,
    name         text NOT NULL,
    issuer       text,
    subject      text,
    roles        text[] NOT NULL DEFAULT '{}',
    -- Those that gave a role at the last sign-in.
    groups       text[] NOT NULL DEFAULT '{}',
    signed_in_ms bigint,
    disabled_ms  bigint,
    PRIMARY KEY (tenant, name),
    UNIQUE (tenant, issuer, subject)
);
CREATE UNIQUE INDEX ON people (tenant, lower(name));

CREATE TABLE providers (
    tenant         integer PRIMARY KEY,
    issuer         text NOT NULL,
    -- The `Provider` message.
    settings       bytea NOT NULL,
    wrapped_secret bytea
);

CREATE TABLE group_roles (
    tenant integer NOT NULL,
    name   text NOT NULL,
    roles  text[] NOT NULL,
    PRIMARY KEY (tenant, name)
);

-- No row helps to make a token, which takes the tenant's key.
CREATE TABLE tokens (
    tenant     integer NOT NULL,
    id         uuid NOT NULL,
    kind       text NOT NULL,
    person     text NOT NULL,
    roles      text[] NOT NULL DEFAULT '{}',
    issued_by  text NOT NULL,
    issued_ms  bigint NOT NULL,
    expires_ms bigint NOT NULL,
    revoked_ms bigint,
    PRIMARY KEY (tenant, id)
);

CREATE TABLE chains (
    tenant          integer NOT NULL,
    id              uuid NOT NULL,
    -- The service record that declared it: a short name for search rows.
    number          bigint NOT NULL,
    host            uuid NOT NULL,
    parent          uuid,
    common_sequence bigint,
    common_link     bytea,
    sequence        bigint NOT NULL,
    link            bytea NOT NULL,
    contact_ms      bigint NOT NULL,
    -- Its last word was that its gateway had stopped.
    stopped         boolean NOT NULL DEFAULT false,
    -- As its host is, so that ingestion need not look there.
    revoked         boolean NOT NULL DEFAULT false,
    -- How far expiry has got, and the last record that it or an erasure took.
    expired_sequence bigint NOT NULL DEFAULT 0,
    deleted_sequence bigint NOT NULL DEFAULT 0,
    PRIMARY KEY (tenant, id),
    UNIQUE (tenant, number)
) WITH (fillfactor = 50);
CREATE INDEX ON chains (tenant, host);

CREATE TABLE blocks (
    tenant           integer NOT NULL,
    id               uuid NOT NULL,
    -- Null when it concerns every host.
    host             uuid,
    subject_key      bytea NOT NULL,
    -- The sealed service records, with their numbers. The last is the lifting, if there is one.
    placed           bytea NOT NULL,
    placed_sequence  bigint NOT NULL,
    lifted           bytea,
    changed_sequence bigint NOT NULL,
    PRIMARY KEY (tenant, id)
);
CREATE INDEX ON blocks (tenant, placed_sequence);
CREATE INDEX ON blocks (tenant, changed_sequence);

-- Calls that wait for a second person. Unlogged, so that not even their ciphertext reaches a WAL archive
-- or a standby; gateways send them again.
CREATE UNLOGGED TABLE petitions (
    tenant     integer NOT NULL,
    id         uuid NOT NULL,
    host       uuid NOT NULL,
    -- The stream that last sent it.
    stream     uuid NOT NULL,
    asked_ms   bigint NOT NULL,
    expires_ms bigint NOT NULL,
    decided    boolean NOT NULL DEFAULT false,
    -- Under a wrapping key: the petition, until its signed verdict replaces it.
    wrapped    bytea NOT NULL,
    PRIMARY KEY (tenant, id)
);

-- Retention. `record` is the notice's number in the service chain; the sealed act after it says who and why.

CREATE TABLE policies (
    tenant       integer NOT NULL,
    version      integer NOT NULL,
    record       bigint NOT NULL,
    keep_months  integer NOT NULL,
    keep_ms      bigint NOT NULL,
    set_ms       bigint NOT NULL,
    effective_ms bigint NOT NULL,
    cancelled_ms bigint,
    PRIMARY KEY (tenant, version)
);

-- A hold has another row each time that it gains hosts.
CREATE TABLE holds (
    tenant    integer NOT NULL,
    record    bigint NOT NULL,
    id        uuid NOT NULL,
    -- Null for all.
    hosts     uuid[],
    since_ms  bigint NOT NULL,
    until_ms  bigint NOT NULL,
    placed_ms bigint NOT NULL,
    ends_ms   bigint,
    PRIMARY KEY (tenant, record)
);
CREATE INDEX ON holds (tenant, id);

CREATE TABLE expiries (
    tenant       integer NOT NULL,
    record       bigint NOT NULL,
    policy       integer NOT NULL,
    before_ms    bigint NOT NULL,
    certified_ms bigint NOT NULL,
    witnesses    integer NOT NULL,
    size         bigint NOT NULL,
    -- The sweep goes from `size` down.
    swept_to     bigint NOT NULL,
    swept        boolean NOT NULL DEFAULT false,
    expired      bigint NOT NULL DEFAULT 0,
    held         bigint NOT NULL DEFAULT 0,
    PRIMARY KEY (tenant, record)
);

CREATE TABLE erasures (
    tenant       integer NOT NULL,
    record       bigint NOT NULL,
    id           uuid NOT NULL,
    requested_ms bigint NOT NULL,
    effective_ms bigint NOT NULL,
    cancelled_ms bigint,
    erased       bigint NOT NULL DEFAULT 0,
    -- As of its last whole pass: the records that holds kept, and how many holds had ended.
    deferred     bigint,
    holds_ended  bigint,
    PRIMARY KEY (tenant, record),
    UNIQUE (tenant, id)
);

CREATE TABLE erased (
    tenant         integer NOT NULL,
    chain          uuid NOT NULL,
    first_sequence bigint NOT NULL,
    last_sequence  bigint NOT NULL,
    PRIMARY KEY (tenant, chain, last_sequence)
);

-- Counts of attempts: those that have a search row, and those that were deleted.
CREATE TABLE tallies (
    tenant   integer NOT NULL,
    day_ms   bigint NOT NULL,
    effect   smallint NOT NULL,
    category smallint NOT NULL,
    kept     bigint NOT NULL,
    deleted  bigint NOT NULL,
    PRIMARY KEY (tenant, day_ms, effect, category)
) WITH (fillfactor = 50);

-- Search rows: a projection of the records, which can be derived again.
-- When a row's record was received is its leaf's to say, so rows can be written before the log is locked.
-- A `_key` column is a digest under the server's search key, never the forensic value.
-- An index that served `tenant = …` alone would be chosen for every lookup of a tenant that statistics
-- do not know yet. So each begins with its value, or has a condition that only its own queries state.

CREATE TABLE actors (
    tenant         integer NOT NULL,
    id             bigint NOT NULL,
    host           uuid NOT NULL,
    account        text NOT NULL,
    program        text NOT NULL,
    executable_key bigint,
    script_key     bigint,
    signer_key     bigint,
    PRIMARY KEY (tenant, id)
);
CREATE INDEX ON actors (host, tenant);
CREATE INDEX ON actors (account, tenant);
CREATE INDEX ON actors (program, tenant);
CREATE INDEX ON actors (executable_key) WHERE executable_key IS NOT NULL;
CREATE INDEX ON actors (script_key) WHERE script_key IS NOT NULL;
CREATE INDEX ON actors (signer_key) WHERE signer_key IS NOT NULL;

-- All that the attempts of one contract at one destination have in common.
CREATE TABLE shapes (
    tenant          integer NOT NULL,
    id              bigint NOT NULL,
    name            text NOT NULL,
    summary         text NOT NULL,
    effect          smallint NOT NULL,
    assurance       smallint NOT NULL,
    channel         smallint NOT NULL,
    destination     text,
    port            integer,
    operation       text NOT NULL,
    credential      text,
    remote_account  text,
    accepted_fields text NOT NULL,
    max_attempts    smallint NOT NULL,
    PRIMARY KEY (tenant, id)
);
CREATE INDEX ON shapes (name, tenant);
CREATE INDEX ON shapes (destination, tenant) WHERE destination IS NOT NULL;

-- One row for each attempt: from its start record, until its finish record replaces that.
CREATE TABLE attempts (
    chain          bigint NOT NULL,
    first_sequence bigint NOT NULL,
    sequence       bigint NOT NULL,
    occurred_ms    bigint NOT NULL,
    actor          bigint NOT NULL,
    shape          bigint NOT NULL,
    session        uuid NOT NULL,
    call           uuid NOT NULL,
    tenant         integer NOT NULL,
    -- `occurred_ms` in tens of minutes. Rows with one value and one slot share an index entry.
    slot           integer NOT NULL,
    projection     smallint NOT NULL,
    attempt        smallint NOT NULL,
    mode           smallint NOT NULL,
    decision       smallint NOT NULL,
    effect         smallint NOT NULL,
    -- 0 while it runs.
    category       smallint NOT NULL,
    uncertain      boolean NOT NULL,
    approver_key   bigint,
    target_key     bigint,
    request_id     text COLLATE "C",
    ssh_host_key   text,
    -- The rest of the `Outcome` message; null until a finish record comes.
    result         bytea,
    PRIMARY KEY (tenant, chain, sequence)
);
CREATE INDEX ON attempts (tenant, occurred_ms) WHERE occurred_ms >= 0;
CREATE INDEX ON attempts (actor, slot, tenant);
CREATE INDEX ON attempts (shape, slot, tenant);
CREATE INDEX ON attempts (session, slot, tenant);
CREATE INDEX ON attempts (call);
CREATE INDEX ON attempts (request_id, slot, tenant) WHERE request_id IS NOT NULL;
CREATE INDEX ON attempts (target_key, slot, tenant) WHERE target_key IS NOT NULL;
CREATE INDEX ON attempts (approver_key, slot, tenant) WHERE approver_key IS NOT NULL;
CREATE INDEX ON attempts (tenant, category, slot) WHERE category <> 1;
CREATE INDEX ON attempts (tenant, slot) WHERE uncertain;
CREATE INDEX ON attempts (tenant, chain) WHERE category = 0;

CREATE TABLE sessions (
    chain          bigint NOT NULL,
    sequence       bigint NOT NULL,
    occurred_ms    bigint NOT NULL,
    actor          bigint NOT NULL,
    id             uuid NOT NULL,
    tenant         integer NOT NULL,
    projection     smallint NOT NULL,
    transport      smallint NOT NULL,
    ended_ms       bigint,
    client_name    text,
    client_version text,
    PRIMARY KEY (tenant, chain, sequence)
);
CREATE INDEX ON sessions (tenant, occurred_ms) WHERE occurred_ms >= 0;
CREATE INDEX ON sessions (id, occurred_ms, tenant);
CREATE INDEX ON sessions (actor, occurred_ms, tenant);
CREATE INDEX ON sessions (tenant, chain) WHERE ended_ms IS NULL;

-- What people decided for a session.
CREATE TABLE decisions (
    chain       bigint NOT NULL,
    sequence    bigint NOT NULL,
    occurred_ms bigint NOT NULL,
    actor       bigint NOT NULL,
    session     uuid NOT NULL,
    tenant      integer NOT NULL,
    projection  smallint NOT NULL,
    mode        smallint NOT NULL,
    decision    smallint NOT NULL,
    actions     text NOT NULL,
    PRIMARY KEY (tenant, chain, sequence)
);
CREATE INDEX ON decisions (session, occurred_ms, tenant);
CREATE INDEX ON decisions (actor, tenant);

-- What is sent out.

-- A collector or a webhook, under the same id.
CREATE TABLE outlets (
    tenant       integer NOT NULL,
    id           uuid NOT NULL,
    -- Whose turn it is, until `due_ms`. With no holder, `due_ms` ends a pause.
    holder       uuid,
    due_ms       bigint NOT NULL DEFAULT 0,
    delivered_ms bigint,
    failures     integer NOT NULL DEFAULT 0,
    error        text,
    PRIMARY KEY (tenant, id)
);

CREATE TABLE collectors (
    tenant     integer NOT NULL,
    id         uuid NOT NULL,
    origin     text NOT NULL,
    -- Its place in the feed.
    generation integer NOT NULL DEFAULT 0,
    leaf       bigint NOT NULL DEFAULT 0,
    sequence   bigint NOT NULL DEFAULT 0,
    rejected   bigint NOT NULL DEFAULT 0,
    PRIMARY KEY (tenant, id)
);

CREATE TABLE webhooks (
    tenant     integer NOT NULL,
    id         uuid NOT NULL,
    origin     text NOT NULL,
    name       text,
    created_ms bigint NOT NULL,
    -- The sealed service record that added it, which holds its URL.
    sequence   bigint NOT NULL,
    PRIMARY KEY (tenant, id)
);

-- Findings that a webhook has not yet taken.
CREATE TABLE announcements (
    tenant   integer NOT NULL,
    webhook  uuid NOT NULL,
    id       uuid NOT NULL,
    finding  uuid NOT NULL,
    attempts bigint NOT NULL DEFAULT 0,
    PRIMARY KEY (tenant, webhook, id)
);

-- Integrity.

CREATE TABLE findings (
    tenant      integer NOT NULL,
    id          uuid NOT NULL,
    kind        text NOT NULL,
    host        uuid,
    detail      text NOT NULL,
    evidence    jsonb NOT NULL,
    found_ms    bigint NOT NULL,
    resolved_ms bigint,
    PRIMARY KEY (tenant, id)
);
CREATE INDEX ON findings (tenant, found_ms);
CREATE INDEX ON findings (tenant, host) WHERE resolved_ms IS NULL;

CREATE TABLE verifications (
    tenant     integer NOT NULL,
    id         uuid NOT NULL,
    started_ms bigint NOT NULL,
    updated_ms bigint NOT NULL,
    state      text NOT NULL,
    done       bigint NOT NULL DEFAULT 0,
    total      bigint NOT NULL DEFAULT 0,
    report     jsonb,
    PRIMARY KEY (tenant, id)
);

-- The server does all its work as this role, which owns nothing and so cannot bypass a policy.
DO $$
DECLARE
    name text;
BEGIN
    BEGIN
        IF to_regrole('countersign_service') IS NULL THEN
            CREATE ROLE countersign_service NOLOGIN;
        END IF;
    EXCEPTION WHEN duplicate_object OR unique_violation THEN
        -- Roles belong to the cluster, and another of its databases was just migrated.
    END;
    -- From PostgreSQL 16 on, a role's creator is its member and yet may not switch to it.
    IF NOT pg_has_role('countersign_service',
        CASE WHEN current_setting('server_version_num')::integer < 160000 THEN 'MEMBER' ELSE 'SET' END)
    THEN
        GRANT countersign_service TO CURRENT_USER;
    END IF;

    FOR name IN SELECT table_name FROM information_schema.columns
        WHERE table_schema = current_schema() AND column_name = 'tenant'
    LOOP
        EXECUTE format('ALTER TABLE %I ENABLE ROW LEVEL SECURITY', name);
        EXECUTE format($policy$CREATE POLICY one_tenant ON %I
            USING (tenant = current_setting('countersign.tenant')::integer)$policy$, name);
        EXECUTE format('GRANT SELECT, INSERT ON %I TO countersign_service', name);
    END LOOP;
END $$;

GRANT SELECT, INSERT ON keyring, tenants TO countersign_service;
GRANT UPDATE (serial, wrapped_key, contents) ON keyring TO countersign_service;
GRANT UPDATE (suspended) ON tenants TO countersign_service;
GRANT UPDATE ON people TO countersign_service;
GRANT UPDATE, DELETE ON accounts, providers, group_roles, tokens TO countersign_service;
GRANT UPDATE ON blocks, petitions TO countersign_service;
GRANT DELETE ON petitions TO countersign_service;
GRANT UPDATE ON outlets, collectors, announcements TO countersign_service;
GRANT DELETE ON outlets, webhooks, announcements TO countersign_service;
GRANT SELECT ON _sqlx_migrations TO countersign_service;
GRANT UPDATE ON logs, enrollments, hosts, chains, attempts, sessions, findings, verifications TO countersign_service;
GRANT DELETE ON cosignatures, actors, shapes, attempts, sessions, decisions TO countersign_service;
GRANT UPDATE ON batches, policies, holds, expiries, erasures, tallies TO countersign_service;
GRANT DELETE ON leaves, batches, stumps, datemarks TO countersign_service;
