//! A flag for each of the crate's options.

use clap::builder::{BoolValueParser, PossibleValuesParser, TypedValueParser};
use clap::error::ErrorKind;
use clap::{Arg, ArgAction, ArgMatches, Command};
use maybeset::Options;
use maybeset::integration::{Field, OPTIONS, Value, ValueType};

use crate::values;

/// The options that were given as flags.
pub struct OptionFlags(pub Options);

/// `--time` stands for the option `caller_time`, and `--allow` takes a file.
fn with_flags() -> impl Iterator<Item = &'static Field<Options>> {
    OPTIONS.iter().filter(|option| !["caller_time", "allow"].contains(&option.name))
}

fn flag(option: &Field<Options>) -> Arg {
    let flag = Arg::new(option.name).long(option.name.replace('_', "-")).help(option.description);
    let number = |name, examples| {
        let help = format!("{}{examples}", option.description);
        flag.clone().value_name(name).help(help).allow_hyphen_values(true)
    };
    match option.value_type {
        ValueType::Flag => {
            flag.action(ArgAction::SetTrue).value_parser(BoolValueParser::new().map(Value::Flag))
        }
        ValueType::Choice(names) => flag
            .value_name(option.name.to_uppercase())
            .ignore_case(true)
            .value_parser(PossibleValuesParser::new(names).map(Value::Text)),
        ValueType::Whole(_) if option.name == "capacity" => number("N", ": 1000000, 1e6 or 1M")
            .value_parser(|text: &str| values::count(text).map(Value::Whole)),
        ValueType::Whole(range) => number("N", "").value_parser(move |text: &str| {
            text.parse().map(Value::Whole).map_err(|_| format!("expected {range}"))
        }),
        ValueType::Number => number(if option.name == "headroom" { "FACTOR" } else { "SHARE" }, "")
            .value_parser(|text: &str| text.parse().map(Value::Number)),
        ValueType::Rate => number("P", ": 0.01, 1e-2 or 1%")
            .value_parser(|text: &str| values::rate(text).map(Value::Number)),
        ValueType::Duration => number("TIME", ": 90s, 10m, 1h30m or 7d")
            .value_parser(|text: &str| values::duration(text).map(Value::Duration)),
        ValueType::List => flag.value_name("NAMES").action(ArgAction::Append).value_parser(
            clap::builder::StringValueParser::new().map(|names| Value::List(vec![names])),
        ),
        ValueType::Text | ValueType::Time => {
            flag.value_parser(clap::builder::StringValueParser::new().map(Value::Text))
        }
    }
}

impl clap::Args for OptionFlags {
    fn augment_args(command: Command) -> Command {
        command.args(with_flags().map(flag)).mut_arg("seed", |seed| seed.conflicts_with("keyed"))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for OptionFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut flags = Self(Options::new());
        flags.update_from_arg_matches(matches)?;
        Ok(flags)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        for option in with_flags() {
            let given = matches.get_many::<Value>(option.name).into_iter().flatten().cloned();
            let given = given.reduce(|earlier, later| match (earlier, later) {
                (Value::List(earlier), Value::List(later)) => {
                    Value::List([earlier, later].concat())
                }
                (_, later) => later,
            });
            // A switch that is absent leaves its option unset.
            if let Some(value) = given.filter(|value| *value != Value::Flag(false)) {
                let refused =
                    |error| clap::Error::raw(ErrorKind::ValueValidation, format!("{error}\n"));
                (option.set)(&mut self.0, value).map_err(refused)?;
            }
        }
        Ok(())
    }
}
