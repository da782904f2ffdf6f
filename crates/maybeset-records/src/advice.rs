//! The remedies that name an option, which each front end spells in its own way.

#[derive(Clone, Copy, Debug)]
pub struct Advice {
    pub command: &'static str,
    pub python: &'static str,
}

const fn each(command: &'static str, python: &'static str) -> Advice {
    Advice { command, python }
}

pub const BAD_RECORDS: Advice =
    each("--bad-records skips or passes such records", "bad_records='skip' skips such records");
pub const BYTES: Advice =
    each("--input lines takes the bytes as they are", "input='lines' takes the bytes as they are");
pub const CHECK_FIELD: Advice = each(
    "check the field and the --delimiter, and remove this row if it is a title",
    "check field= and delimiter=, and remove this row if it is a title",
);
pub const COMPOUND_KEY: Advice =
    each("it needs --keys bytes and --match exact", "it needs keys='bytes' and match='exact'");
pub const DELIMITER: Advice = each("give --delimiter", "give delimiter=");
pub const ENCODING: Advice = each("give its --encoding", "give its encoding=");
pub const FIELD: Advice = each("if it is a table, give --field", "if it is a table, give field=");
pub const FILTER: Advice = each("see --help for where the filter goes", "use maybeset.open");
pub const FORMAT: Advice =
    each("give --input csv, tsv or jsonl", "give input='csv', 'tsv' or 'jsonl'");
pub const HEADER: Advice = each(
    "give --no-header if it is a record or --header if it is not",
    "give header=False if it is a record or header=True if it is not",
);
pub const NO_QUOTES: Advice = each(
    "if the marks are ordinary text, give --no-quotes",
    "if the marks are ordinary text, give no_quotes=True",
);
pub const UTF_16: Advice =
    each("give --encoding utf-16le or utf-16be", "give encoding='utf-16le' or 'utf-16be'");
