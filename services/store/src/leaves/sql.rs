//! Parts of statements that look into runs. Each argument is SQL from this crate, and names its table if it is a column.

/// A column's value for the first leaf from `index` on, or null.
pub(crate) fn first_from(column: &str, index: &str) -> String {
    format!(
        "(SELECT {column}[width_bucket({index} - 1, indexes) + 1] FROM runs
          WHERE tenant = $1 AND last_index >= {index} ORDER BY last_index LIMIT 1)"
    )
}

/// No row or one, for the leaf at `index`. It has `kept`, and the columns of a `StoredBatch`. Only those that a
/// statement uses are read.
pub(crate) fn leaf_at(index: &str) -> String {
    let slice = |name| {
        let start = format!("coalesce({name}_ends[n - 1], 0)");
        format!("substr({name}s, {start} + 1, greatest({name}_ends[n] - {start}, 0)) AS {name}")
    };
    format!(
        "(SELECT wanted AS index, chains[n] AS chain, first_sequences[n] AS first_sequence, kept[n] AS kept,
                 last_sequences[n] AS last_sequence, times[n] AS time_ms, tenant_id, {}, {}
          FROM (SELECT {index} AS wanted OFFSET 0) asked, LATERAL (
              SELECT *, array_position(indexes, wanted) AS n FROM runs
              WHERE tenant = $1 AND last_index >= wanted ORDER BY last_index LIMIT 1
          ) run WHERE n IS NOT NULL)",
        slice("head"),
        slice("pack")
    )
}

/// Of such a row `l`, a `StoredBatch` whose pack is not read.
pub(crate) const WITHOUT_PACK: &str =
    "l.index, l.chain, l.first_sequence, l.last_sequence, l.time_ms, l.tenant_id, l.head, ''::bytea AS pack";

/// One of those columns, or null.
pub(crate) fn value_at(column: &str, index: &str) -> String {
    format!("(SELECT {column} FROM {} leaf)", leaf_at(index))
}

/// The leaves of the row `run`, as the table `l`, without their heads and packs.
pub(crate) const LEAVES_OF_RUN: &str =
    "unnest(run.indexes, run.chains, run.first_sequences, run.last_sequences, run.times, run.kept, run.routine)
     AS l (index, chain, first_sequence, last_sequence, time_ms, kept, routine)";

/// The same for the leaves from `start` to just before `end`.
pub(crate) fn leaves_in(start: &str, end: &str) -> String {
    format!(
        "(SELECT l.* FROM runs run, {LEAVES_OF_RUN} WHERE run.tenant = $1 AND run.last_index >= {start}
            AND run.last_index <= ({end} | 63) AND l.index >= {start} AND l.index < {end})"
    )
}

/// The index of a chain's first leaf that reaches the record `sequence`, or null.
pub(crate) fn holding(chain: &str, sequence: &str) -> String {
    format!(
        "(SELECT indexes[width_bucket({sequence} - 1, sequences) + 1] FROM chain_leaves filed
          WHERE tenant = $1 AND filed.chain = {chain} AND part >= {sequence} / 64
            AND sequences[cardinality(sequences)] >= {sequence} ORDER BY part LIMIT 1)"
    )
}

/// The index of a chain's last leaf that ends before the record `sequence`, or null.
pub(crate) fn before(chain: &str, sequence: &str) -> String {
    format!(
        "(SELECT indexes[width_bucket({sequence} - 1, sequences)] FROM chain_leaves filed
          WHERE tenant = $1 AND filed.chain = {chain} AND part <= {sequence} / 64
            AND sequences[1] < {sequence} ORDER BY part DESC LIMIT 1)"
    )
}

/// The index of a chain's last leaf, or null.
pub(crate) fn newest(chain: &str) -> String {
    before(chain, &i64::MAX.to_string())
}
