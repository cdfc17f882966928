//! A Markdown table with a column for each bot.

use std::{
    fmt::{self, Display},
    time::Duration,
};

use super::{attempt, launcher::Launcher};

/// Stands where the harness could not take a figure.
pub const FAILED: &str = "not measured";

/// One bot's figures, each with the name of its row.
pub type Column = Vec<(&'static str, String)>;

pub struct Table {
    title: &'static str,
    columns: Vec<(String, Option<Column>)>,
}

impl Table {
    /// Measures one bot after the other.
    pub async fn of(title: &'static str, bots: &[Launcher], measure: impl AsyncFn(&Launcher) -> Column) -> Self {
        let mut table = Self { title, columns: Vec::new() };
        for launcher in bots {
            table.add(launcher, &measure).await;
        }
        table
    }

    pub async fn add(&mut self, launcher: &Launcher, measure: impl AsyncFn(&Launcher) -> Column) {
        eprintln!("{}: {}", self.title, launcher.name());
        self.columns.push((launcher.name(), attempt(measure(launcher)).await));
    }

    pub fn is_whole(&self) -> bool {
        let is_whole = |column: &Column| column.iter().all(|(_, figure)| figure != FAILED);
        self.columns.iter().all(|(_, column)| column.as_ref().is_some_and(is_whole))
    }
}

impl Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.columns.iter().map(|(name, _)| name.as_str()).collect();
        write!(f, "| {} | {} |\n|---|{}", self.title, names.join(" | "), "---|".repeat(names.len()))?;
        let first = self.columns.iter().find_map(|(_, column)| column.as_ref());
        for (at, (row, _)) in first.into_iter().flatten().enumerate() {
            write!(f, "\n| {row} |")?;
            for (_, column) in &self.columns {
                let figure = column.as_ref().map_or(FAILED, |column| column.get(at).map_or("", |(_, figure)| figure));
                write!(f, " {figure} |")?;
            }
        }
        Ok(())
    }
}

pub fn milliseconds(span: Duration) -> String {
    format!("{:.1}", span.as_secs_f64() * 1000.0)
}
