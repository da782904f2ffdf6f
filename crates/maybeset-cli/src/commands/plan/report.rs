//! Plans for every kind, side by side, as text or JSON.

use indicatif::{HumanBytes, HumanCount};
use maybeset::{Forecast, Kind, Plan};
use serde_json::{Map, Value, json};

use crate::values::brief;

/// The multiples of the expected count for which each plan shows a forecast.
const OVERLOADS: [u64; 2] = [2, 10];

pub struct Report {
    pub chosen: Plan,
    pub reason: &'static str,
    pub command: String,
    pub kinds: Vec<(Kind, maybeset::Result<Plan>)>,
}

fn overloaded(plan: &Plan) -> [Option<Forecast>; 2] {
    OVERLOADS.map(|times| plan.forecast(plan.expected_keys * times))
}

fn bits_per_key(plan: &Plan) -> f64 {
    (8 * plan.bytes) as f64 / plan.expected_keys as f64
}

impl Report {
    pub fn json(&self) -> Value {
        let (mut kinds, mut unavailable) = (Map::new(), Map::new());
        for (kind, plan) in &self.kinds {
            match plan {
                Ok(plan) => kinds.insert(kind.to_string(), fields(plan)),
                Err(error) => unavailable.insert(kind.to_string(), error.to_string().into()),
            };
        }
        let (plan, textbook) = (&self.chosen, self.chosen.textbook());
        json!({
            "kind": plan.kind.name(),
            "expected_keys": plan.expected_keys,
            "capacity": plan.capacity,
            "rate": plan.rate,
            "bytes": plan.bytes,
            "reason": self.reason,
            "command": self.command,
            "textbook": { "bits": textbook.bits, "hashes": textbook.hashes, "rate": textbook.rate },
            "kinds": kinds,
            "unavailable": unavailable,
        })
    }

    pub fn text(&self) -> String {
        let (plan, textbook) = (&self.chosen, self.chosen.textbook());
        let room = if plan.capacity == plan.expected_keys {
            String::new()
        } else {
            format!(", with room for {},", HumanCount(plan.capacity))
        };
        let mut lines = vec![
            format!(
                "{} keys{room} at rate {} take {} in {} filter{}.",
                HumanCount(plan.expected_keys),
                brief(plan.rate),
                HumanBytes(plan.bytes),
                plan.kind.with_article(),
                if plan.kind.grows() { ", which grows if there are more" } else { "" }
            ),
            format!(
                "Textbook: m = {} bits, k = {}, (1 - e^(-kn/m))^k = {}",
                HumanCount(textbook.bits),
                textbook.hashes,
                brief(textbook.rate)
            ),
            String::new(),
        ];
        let head = ["kind", "keys", "rate", "memory", "bits/key", "2x the keys", "10x the keys"];
        let plans = self.kinds.iter().filter_map(|(_, plan)| plan.as_ref().ok());
        lines.extend(aligned(&[vec![head.map(String::from)], plans.map(row).collect()].concat()));
        for (kind, plan) in &self.kinds {
            if let Err(error) = plan {
                lines.push(format!("{kind:8}  {error}"));
            }
        }
        lines.push(format!("\nUse {}: {}.\n\n  {}\n", plan.kind, self.reason, self.command));
        lines.join("\n")
    }
}

fn fields(plan: &Plan) -> Value {
    let [twice, tenfold] = overloaded(plan)
        .map(|outcome| outcome.map(|then| json!({ "rate": then.rate, "bytes": then.bytes })));
    let mut fields = json!({
        "expected_keys": plan.expected_keys,
        "capacity": plan.capacity,
        "rate": plan.rate,
        "bits": 8 * plan.bytes,
        "bytes": plan.bytes,
        "bits_per_key": bits_per_key(plan),
        "at_2x": twice,
        "at_10x": tenfold,
    });
    if let Some(hashes) = plan.hashes {
        fields["hashes"] = hashes.into();
    }
    fields
}

fn row(plan: &Plan) -> [String; 7] {
    let [twice, tenfold] = overloaded(plan).map(|outcome| match outcome {
        None => "refuses keys".into(),
        Some(then) if then.bytes == plan.bytes => brief(then.rate),
        Some(then) => format!("{} in {}", brief(then.rate), HumanBytes(then.bytes)),
    });
    [
        plan.kind.to_string(),
        HumanCount(plan.expected_keys).to_string(),
        brief(plan.rate),
        HumanBytes(plan.bytes).to_string(),
        format!("{:.1}", bits_per_key(plan)),
        twice,
        tenfold,
    ]
}

/// Lines up the cells: the first of each row on the left, and the others on the right.
fn aligned(rows: &[[String; 7]]) -> impl Iterator<Item = String> {
    let width = |column: usize| rows.iter().map(|row| row[column].len()).max().unwrap_or(0);
    rows.iter().map(move |row| {
        let rest = (1..row.len()).map(|column| format!("  {:>1$}", row[column], width(column)));
        format!("{:8}{}", row[0], rest.collect::<String>())
    })
}
