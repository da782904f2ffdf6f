//! The remedies that name an option, which each front end spells in its own way.

#[derive(Clone, Copy, Debug)]
pub struct Advice {
    pub command: &'static str,
    pub python: &'static str,
}

const fn each(command: &'static str, python: &'static str) -> Advice {
    Advice { command, python }
}

pub const ARRAY: Advice = each(
    "if an array's elements are the records, give --input json",
    "if an array's elements are the records, give input='json'",
);
pub const BAD_RECORDS: Advice =
    each("--bad-records skips or passes such records", "bad_records='skip' skips such records");
pub const BLANKS: Advice =
    each("if it is a log, give --input blanks", "if it is a log, give input='blanks'");
pub const BLOCKLIST: Advice =
    each("give --match domain to store its hosts", "give match='domain' to store its hosts");
pub const BYTES: Advice =
    each("--input lines takes the bytes as they are", "input='lines' takes the bytes as they are");
pub const CHECK_FIELD: Advice = each(
    "check the field and the --delimiter, and remove this row if it is a title",
    "check field= and delimiter=, and remove this row if it is a title",
);
pub const COMMENT_OR_ROW: Advice = each(
    "give the field by its name, or give --no-header if the row is a record",
    "give the field by its name, or give header=False if the row is a record",
);
pub const COMPOUND_KEY: Advice =
    each("it needs --keys bytes and --match exact", "it needs keys='bytes' and match='exact'");
pub const DELIMITER: Advice = each("give --delimiter", "give delimiter=");
pub const ENCODING: Advice = each("give its --encoding", "give its encoding=");
pub const EXCEPTIONS: Advice = each(
    "build it again from all the lists to keep them",
    "give them to the filter as allow=, or use `maybeset build`",
);
pub const FIELD: Advice = each("if it is a table, give --field", "if it is a table, give field=");
pub const FILTER: Advice = each("see --help for where the filter goes", "use maybeset.open");
pub const FORMAT: Advice =
    each("give --input csv, tsv, blanks or jsonl", "give input='csv', 'tsv', 'blanks' or 'jsonl'");
pub const HEADER: Advice = each(
    "give --no-header if it is a record or --header if it is not",
    "give header=False if it is a record or header=True if it is not",
);
pub const LINES: Advice =
    each("--input lines takes each line as it is", "input='lines' takes each line as it is");
pub const LOG_FIELD: Advice =
    each("check the field, or give its number", "check field=, or give its number");
pub const MAIL: Advice = each(
    "build with --match text for addresses, or with --url-hosts for their hosts",
    "use match='text' for addresses, or url_hosts=True for their hosts",
);
pub const NOT_AN_ARRAY: Advice = each(
    "for one record a line, give --input jsonl or --input lines",
    "for one record a line, give input='jsonl' or input='lines'",
);
pub const ONE_FIELD: Advice = each(
    "if the filter holds one of its fields, give --field",
    "if the filter holds one of its fields, give field=",
);
pub const OTHER_DELIMITER: Advice = each(
    "give its --delimiter, or --input blanks for runs of spaces, and remove this row if it is a title",
    "give its delimiter=, or input='blanks' for runs of spaces, and remove this row if it is a title",
);
pub const NO_QUOTES: Advice = each(
    "if the marks are ordinary text, give --no-quotes",
    "if the marks are ordinary text, give no_quotes=True",
);
pub const REST_OF_LIST: Advice =
    each("--bad-records skip takes the rest", "bad_records='skip' takes the rest");
pub const SPACES: Advice = each(
    "--match text ignores them, and letter case too",
    "match='text' ignores them, and letter case too",
);
pub const URLS: Advice = each(
    "build with --match url-prefix for URLs, or with --url-hosts for their hosts",
    "use match='url-prefix' for URLs, or url_hosts=True for their hosts",
);
pub const UTF_16: Advice =
    each("give --encoding utf-16le or utf-16be", "give encoding='utf-16le' or 'utf-16be'");
pub const WHICH_COLUMN: Advice =
    each("give the --field that is the key", "give the field= that is the key");
pub const ZEROS: Advice = each("give -z", "give zero_terminated=True");
