//! The commands that take keys: which of them can share a batch, and how each is answered.

use maybeset::Code;

use super::batches::{FIXED_IS_FULL, Failure, Job, Operation, QUICK_KEYS, ranges};
use super::merger::Part;
use super::recipe::{Family, Recipe};
use super::reply::{NOT_FOUND, Output, Refusal, Reply, Result, Words};

/// Reads the options before a command's keys. It gives how to make a missing filter, if the command does, and the
/// index of the first key.
pub type Options = fn(Words) -> Result<(Option<Recipe>, usize)>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Answers {
    Flags,
    /// Flags that are integers in both versions of the protocol.
    Integers,
    /// True for each key that was stored, whether or not it was new.
    Stored,
}

pub struct KeyCommand {
    pub job: Job,
    pub answers: Answers,
    /// It takes any number of keys, and answers with a list.
    pub is_list: bool,
    pub options: Option<Options>,
}

/// Commands in a row that differ only in their keys.
pub struct Run<'a> {
    pub keys: Vec<&'a [u8]>,
    /// Where each command's keys end.
    pub ends: Vec<usize>,
}

impl KeyCommand {
    /// How the command would make a filter that is missing.
    pub fn recipe(&self, words: Words) -> Option<Recipe> {
        match (self.options, self.job.operation) {
            (Some(options), _) => options(words).ok()?.0,
            (_, Operation::Add | Operation::AddIfAbsent) => Some(Recipe::new(self.job.family)),
            _ => None,
        }
    }

    /// The first of the commands, and those after it that are like it. Each may have `most_keys`.
    pub fn run<'a>(&self, commands: &[Words<'a>], most_keys: usize) -> Result<Run<'a>> {
        let first = commands[0];
        let start = self.options.map_or(Ok(2), |options| options(first).map(|(_, start)| start))?;
        if first.len() - start > most_keys {
            return Err(format!(
                "ERR the batch is over the limit of {most_keys} keys (--max-batch)"
            )
            .into());
        }
        let most = if self.is_list { most_keys } else { 1 };
        let is_alike = |words: Words| {
            (1..=most).contains(&words.len().saturating_sub(start))
                && words[..start] == first[..start]
        };
        let mut run =
            Run { keys: Vec::with_capacity(commands.len().min(QUICK_KEYS)), ends: Vec::new() };
        for words in commands {
            if !run.ends.is_empty()
                && (!is_alike(words) || run.keys.len() + words.len() > QUICK_KEYS)
            {
                break;
            }
            run.keys.extend_from_slice(&words[start..]);
            run.ends.push(run.keys.len());
        }
        Ok(run)
    }

    /// Answers the commands that end at `ends`.
    pub fn answer(&self, output: &mut Output, part: &Part, ends: &[usize]) {
        let Part { outcome, first_key, first_command } = part;
        let answers = &outcome.answers[*first_key..][..ends.last().map_or(0, |&end| end)];
        if outcome.failures.is_empty() && !self.is_list {
            return self.write(output, answers);
        }
        for (command, range) in (*first_command..).zip(ranges(ends)) {
            match outcome.failures.binary_search_by_key(&command, |failure| failure.command) {
                Ok(index) => self.fail(output, &answers[range], &outcome.failures[index]),
                Err(_) => self.succeed(output, &answers[range]),
            }
        }
    }

    fn write(&self, output: &mut Output, answers: &[bool]) {
        match self.answers {
            Answers::Stored => answers.iter().for_each(|_| output.flags(&[true], false)),
            shape => output.flags(answers, shape == Answers::Integers),
        }
    }

    fn succeed(&self, output: &mut Output, answers: &[bool]) {
        if self.is_list {
            output.list(answers.len());
        }
        self.write(output, answers);
    }

    fn fail(&self, output: &mut Output, answers: &[bool], Failure { done, refusal, .. }: &Failure) {
        let is_absent = refusal.is(Code::NotFound) || matches!(refusal, Refusal::WrongType);
        let refusal = match (self.job.operation, self.job.family, refusal) {
            (Operation::Check, ..) if is_absent => return self.succeed(output, answers),
            (Operation::Remove, ..) if is_absent => Refusal::text("Not found"),
            (_, family, Refusal::Model(error)) if error.code == Code::Full => {
                let refusal = match family {
                    Family::Bloom if error.message == FIXED_IS_FULL => refusal.clone(),
                    Family::Bloom => {
                        format!("ERR problem inserting into filter: {}", error.message).into()
                    }
                    Family::Cuckoo if self.is_list => {
                        return self.without_room(output, answers, *done);
                    }
                    Family::Cuckoo => format!("Filter is full: {}", error.message).into(),
                };
                return self.end_with(output, &answers[..*done], &refusal);
            }
            _ if *done > 0 => return self.end_with(output, &answers[..*done], refusal),
            _ => refusal.clone().or_if_missing(NOT_FOUND),
        };
        output.refuse("", &refusal);
    }

    /// A list that is cut short has the error as its last item.
    fn end_with(&self, output: &mut Output, answers: &[bool], refusal: &Refusal) {
        if self.is_list {
            output.list(answers.len() + 1);
        }
        self.write(output, answers);
        output.refuse("", refusal);
    }

    fn without_room(&self, output: &mut Output, answers: &[bool], done: usize) {
        let is_flag = output.is_version_3 && self.answers == Answers::Stored;
        output.list(answers.len());
        self.write(output, &answers[..done]);
        (done..answers.len()).for_each(|_| {
            output.reply(&if is_flag { Reply::Flag(false) } else { Reply::Integer(-1) })
        });
    }
}
