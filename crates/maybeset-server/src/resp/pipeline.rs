//! Running one client's commands in order, and its transactions.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Waker};
use std::time::Instant;

use maybeset::Code;
use serde_json::json;
use tokio::task::{spawn_blocking, unconstrained};

use super::batches::{Batch, Failure, OwnedKeys, ranges};
use super::client::Client;
use super::commands::Call;
use super::front::BYTES_A_BYTE;
use super::key_commands::KeyCommand;
use super::merger::Part;
use super::preparing::Prepared;
use super::recipe::{Profile, Recipe};
use super::reply::{OK, Refusal, Reply, Result, Words, number};
use super::table::{self, Action, Command, Names};
use crate::config::Grade;
use crate::log;
use crate::model::{Access, Error, Name, Share, blocking};

/// A connection that holds more than this takes it from the shared memory, and must make progress.
pub const SMALL: usize = 256 << 10;

/// A filter that is deleted as soon as it is made is made again, up to this often.
const MOST_CREATIONS: usize = 100;

pub struct Pipeline {
    pub client: Client,
    transaction: Option<Transaction>,
    prepared: Prepared,
    /// No more commands are run while the replies that wait are this long.
    most_output: usize,
    /// What the connection holds of the shared memory, and the part that its input needs.
    memory: Share,
    pub input_bytes: usize,
}

#[derive(Default)]
struct Transaction {
    words: OwnedKeys,
    /// Where each command's words end.
    ends: Vec<usize>,
    /// A command was refused, so none is run.
    is_aborted: bool,
}

/// A command that may be run.
struct Admitted {
    access: Access,
    names: Vec<Name>,
}

impl Pipeline {
    pub fn new(client: Client, most_output: usize) -> Self {
        Self {
            client,
            transaction: None,
            prepared: Prepared::default(),
            most_output,
            memory: Share::default(),
            input_bytes: 0,
        }
    }

    /// About the size of its open transaction.
    fn queued_bytes(&self) -> usize {
        self.transaction.as_ref().map_or(0, |queued| queued.words.bytes() + 6 * queued.words.len())
    }

    /// The memory that the connection holds, once its input is read and answered.
    pub fn held(&self) -> usize {
        (self.input_bytes + self.queued_bytes()).saturating_mul(BYTES_A_BYTE as usize)
            + self.client.output.bytes.len()
    }

    /// Waits until the shared memory covers that, unless it is small.
    pub async fn make_room(&mut self) {
        match self.held() {
            ..=SMALL => self.memory = Share::default(),
            held => self.client.front.memory.grow(&mut self.memory, held as u64).await,
        }
    }

    pub fn can_go_on(&self) -> bool {
        !self.client.is_leaving && self.client.output.bytes.len() < self.most_output
    }

    /// Runs commands until the replies must be sent, and says how many.
    pub async fn run(&mut self, commands: &[Words<'_>]) -> usize {
        let mut done = 0;
        while done < commands.len() && self.can_go_on() {
            done += match commands[done] {
                [] => 1,
                words if self.transaction.is_some() => self.queue(words).await,
                _ => self.step(&commands[done..], false).await,
            };
            self.make_room().await;
        }
        let errors = std::mem::take(&mut self.client.output.errors);
        self.client.front.counts.errors.fetch_add(errors, Relaxed);
        done
    }

    fn admit(&mut self, command: &Command, words: Words) -> Result<Admitted> {
        command.check_arity(words)?;
        let Some(grade) = command.grade else {
            return Ok(Admitted { access: Access::to_all(Grade::Query), names: Vec::new() });
        };
        let access = self.client.authorize(grade)?;
        if command.writes() {
            self.client.front.service.expect_origin()?;
        }
        let names = command.keys(words).iter().map(|key| self.client.name_of(key, &access));
        Ok(Admitted { names: names.collect::<Result<_>>()?, access })
    }

    /// Runs the first command, with any after it that share its batch, and says how many that is.
    async fn step(&mut self, commands: &[Words<'_>], holds_gates: bool) -> usize {
        let (front, words) = (self.client.front.clone(), commands[0]);
        let started = front.log_requests.then(Instant::now);
        let (index, command) = match table::find(words) {
            Ok(found) => found,
            Err(unknown) => {
                self.client.output.refuse("", &unknown);
                return 1;
            }
        };
        let done = match self.admit(command, words) {
            Ok(admitted) => self.perform(command, admitted, commands, holds_gates).await,
            Err(refusal) => Err(refusal),
        };
        if let Err(Refusal::Model(Error {
            code: Code::Internal | Code::Damaged, message, ..
        })) = &done
        {
            let fields = json!({"command": command.name, "error": message});
            let _ = spawn_blocking(|| log::error("failed", fields)).await;
        }
        let done = done
            .inspect_err(|refusal| self.client.output.refuse(command.name, refusal))
            .unwrap_or(1);
        self.prepared.pass(done);
        front.counts.commands[index].1.fetch_add(done as u64, Relaxed);
        if let Some(started) = started {
            let name = words.get(1).filter(|_| command.names == Names::First);
            let name = name.and_then(|key| Name::of_key(self.client.database, key).ok());
            let seconds = started.elapsed().as_secs_f64();
            let fields = json!({"command": command.name, "filter": name.as_deref(), "count": done, "seconds": seconds});
            let _ = spawn_blocking(|| log::info("request", fields)).await;
        }
        done
    }

    async fn perform(
        &mut self,
        command: &'static Command,
        Admitted { access, names }: Admitted,
        commands: &[Words<'_>],
        holds_gates: bool,
    ) -> Result<usize> {
        let (front, words) = (self.client.front.clone(), commands[0]);
        if command.writes()
            && command.names == Names::First
            && commands.len() > 1
            && self.prepared.commands == 0
            && !front.service.is_ready_to_change(&names[0])
        {
            self.prepared.prepare(&mut self.client, commands, holds_gates).await;
        }
        let (_shared, _held) = match (command.names, command.is_exclusive) {
            _ if holds_gates => (None, Vec::new()),
            (Names::Any, _) => (None, front.gates.hold(None).await),
            (Names::First, false) => (Some(front.gates.share(&names[0]).await), Vec::new()),
            (_, true) => (None, front.gates.hold(Some(&names)).await),
            // It reads each name at one moment, which must not be inside a transaction.
            (Names::All, false) if names.len() == 1 => {
                (Some(front.gates.share(&names[0]).await), Vec::new())
            }
            (Names::All, false) => (None, front.gates.hold(Some(&names)).await),
            (Names::None, false) => (None, Vec::new()),
        };
        let reply = match &command.action {
            Action::Keys(keys) => return self.apply(keys, &access, &names[0], commands).await,
            Action::Reserve(read) => self.reserve(read(words)?, &names[0]).await?,
            Action::Local(run) => run(&mut self.client, words)?,
            &Action::Blocking(run) => {
                let words = words.iter().map(|word| word.to_vec()).collect();
                let call = Call {
                    front: front.clone(),
                    access,
                    database: self.client.database,
                    names,
                    words,
                };
                blocking(move || Ok(run(&call))).await??
            }
            Action::Multi => {
                self.transaction = Some(Transaction::default());
                OK
            }
            Action::Exec => return Err(Refusal::text("ERR EXEC without MULTI")),
            Action::Discard => return Err(Refusal::text("ERR DISCARD without MULTI")),
        };
        self.client.output.reply(&reply);
        Ok(1)
    }

    async fn create(&self, recipe: Recipe, name: &Name) -> Result<bool> {
        let (service, name) = (self.client.front.service.clone(), name.clone());
        blocking(move || Ok(recipe.create(&service, &name))).await?
    }

    async fn reserve(&mut self, recipe: Recipe, name: &Name) -> Result<Reply> {
        let family = recipe.tuning.family;
        let is_new = match self.prepared.reserved.remove(name) {
            Some(made) => made?,
            None => self.create(recipe, name).await?,
        };
        if is_new {
            return Ok(OK);
        }
        let profile = self
            .client
            .front
            .service
            .read(name, true, move |reader| Ok(Profile::of(reader, family)));
        match profile.await {
            Ok(Err(Refusal::WrongType)) => Err(Refusal::WrongType),
            _ => Err(Refusal::text("ERR item exists")),
        }
    }

    /// Runs the commands that share the first one's batch, and makes their filter if it is missing.
    async fn apply(
        &mut self,
        keys: &KeyCommand,
        access: &Access,
        name: &Name,
        commands: &[Words<'_>],
    ) -> Result<usize> {
        let front = self.client.front.clone();
        let run = keys.run(commands, front.service.limits.batch_keys)?;
        let batch = Batch { service: &front.service, name, job: keys.job };
        let mut part = front.merger.run(batch, &run.keys, &run.ends).await?;
        for _ in 0..MOST_CREATIONS {
            let Some(recipe) =
                is_missing(&part, run.ends.len()).then(|| keys.recipe(commands[0])).flatten()
            else {
                break;
            };
            if access.grade != Grade::Admin {
                let message = format!(
                    "there is no filter named \"{name}\", and making one needs the grade admin"
                );
                return Err(Error::new(Code::Forbidden, message).into());
            }
            self.create(recipe, name).await?;
            part = front.merger.run(batch, &run.keys, &run.ends).await?;
        }
        keys.answer(&mut self.client.output, &part, &run.ends);
        if let Some(failure) =
            part.outcome.failures.first().filter(|first| first.command >= part.first_command)
            && let Refusal::Model(Error { code: Code::Internal | Code::Damaged, message, .. }) =
                &failure.refusal
        {
            let fields = json!({"filter": **name, "error": message});
            let _ = spawn_blocking(|| log::error("failed", fields)).await;
        }
        Ok(run.ends.len())
    }

    /// Takes a command that comes after `MULTI`.
    async fn queue(&mut self, words: Words<'_>) -> usize {
        let found = table::find(words).map(|(_, command)| command);
        let name = found.as_ref().map_or("", |command| command.name);
        let admitted = found.and_then(|command| self.admit(command, words).map(|_| command));
        let is_too_long = self.queued_bytes() as u64 > self.client.front.service.limits.body_bytes;
        let Some(transaction) = &mut self.transaction else { return 0 };
        let reply = match admitted.as_ref().map(|command| &command.action) {
            Ok(Action::Multi) => Err(Refusal::text("ERR MULTI calls can not be nested")),
            Ok(Action::Exec) if !transaction.is_aborted => {
                let transaction = std::mem::take(transaction);
                self.transaction = None;
                self.exec(transaction).await;
                return 1;
            }
            Ok(Action::Exec) => {
                self.transaction = None;
                Err(Refusal::text("EXECABORT Transaction discarded because of previous errors."))
            }
            Ok(Action::Discard) => {
                self.transaction = None;
                Ok(OK)
            }
            Ok(_) if name == "quit" => return self.step(&[words], false).await,
            Ok(_) if !is_too_long => {
                if !transaction.is_aborted {
                    transaction.words.extend(words);
                    transaction.ends.push(transaction.words.len());
                }
                Ok(Reply::Status("QUEUED"))
            }
            refused => {
                *transaction = Transaction { is_aborted: true, ..Transaction::default() };
                let too_long =
                    Refusal::text("ERR the transaction is over the limit on its size (--max-body)");
                Err(refused.err().map_or(too_long, Clone::clone))
            }
        };
        self.client.output.result(name, &reply);
        1
    }

    async fn exec(&mut self, transaction: Transaction) {
        let (front, words) = (Arc::clone(&self.client.front), transaction.words.borrowed());
        let commands = Vec::from_iter(ranges(&transaction.ends).map(|range| &words[range]));
        let _held = front.gates.hold(names_in(&commands, self.client.database).as_deref()).await;
        let (start, mut done, mut has_room) = (self.client.output.bytes.len(), 0, true);
        self.client.output.list(commands.len());
        while done < commands.len() {
            done += self.step(&commands[done..], true).await;
            // Every command must run, and none may wait for memory while others wait for the gates.
            has_room = has_room && self.client.output.bytes.len() - start <= self.most_output && {
                let mut context = Context::from_waker(Waker::noop());
                pin!(unconstrained(self.make_room())).poll(&mut context).is_ready()
            };
            if !has_room {
                self.client.output.bytes.truncate(start);
            }
        }
        if !has_room {
            let refusal =
                Refusal::text("ERR the transaction has run, but there is no room for its replies");
            self.client.output.refuse("exec", &refusal);
        }
    }
}

/// Whether every one of a client's commands found that there is no such filter.
fn is_missing(Part { outcome, first_command, .. }: &Part, commands: usize) -> bool {
    let own = outcome
        .failures
        .iter()
        .skip_while(|failure| failure.command < *first_command)
        .take(commands);
    let is_missed = |failure: &&Failure| {
        failure.command < first_command + commands
            && failure.done == 0
            && failure.refusal.is(Code::NotFound)
    };
    own.filter(is_missed).count() == commands
}

/// The filters that a transaction uses, or `None` if it may change any.
fn names_in(commands: &[Words], mut database: u8) -> Option<Vec<Name>> {
    let mut names = Vec::new();
    for words in commands {
        let (_, command) =
            table::find(words).ok().filter(|(_, command)| command.names != Names::Any)?;
        if command.name == "select" {
            database = number(words[1])
                .filter(|&number| number < crate::model::DATABASES)
                .unwrap_or(database);
        }
        for name in command.keys(words).iter().filter_map(|key| Name::of_key(database, key).ok()) {
            if names.last() != Some(&name) {
                names.push(name);
            }
        }
    }
    Some(names)
}
