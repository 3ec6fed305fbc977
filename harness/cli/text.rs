//! Tables, as the verbs print them.

use comfy_table::{CellAlignment, Row, Table, presets};

/// Aligned columns with no rules.
pub(super) fn table(header: impl Into<Row>, rows: impl Iterator<Item = impl Into<Row>>) -> String {
    aligned(CellAlignment::Left, header, rows)
}

/// As `table`, aligned to the right.
pub(super) fn figures(
    header: impl Into<Row>,
    rows: impl Iterator<Item = impl Into<Row>>,
) -> String {
    aligned(CellAlignment::Right, header, rows)
}

fn aligned(
    alignment: CellAlignment,
    header: impl Into<Row>,
    rows: impl Iterator<Item = impl Into<Row>>,
) -> String {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING).set_header(header).add_rows(rows);
    table.column_iter_mut().for_each(|column| column.set_cell_alignment(alignment));
    table.trim_fmt()
}
