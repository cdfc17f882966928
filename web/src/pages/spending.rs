use askama::Template;
use axum::extract::{Query, State};
use nightjar_agent::spend::{self, Grouping, Report, Spent};

use super::{
    Page, framed,
    wording::{cached, compact},
};
use crate::App;

const SPANS: [u16; 3] = [7, 30, 90];
const MOST_ROWS: usize = 12;

#[derive(Template)]
#[template(path = "spending.html")]
struct View<'a> {
    report: &'a Report,
    /// Each with whether it is the one shown.
    spans: [(u16, bool); 3],
    /// Oldest first.
    bars: Vec<Bar>,
    peak: String,
    tables: [(&'static str, Vec<spend::Line>); 2],
}

struct Bar {
    day: String,
    amount: String,
    /// Of 100.
    height: u32,
}

pub(super) async fn page(State(app): State<App>, Query(query): Query<spend::Query>) -> Page {
    let query = spend::Query { by: Grouping::Day, ..query };
    let period = spend::Period::read(&app.db, &app.agent_settings, query).await?;
    let rows = |by| {
        let mut lines = period.lines(by);
        lines.sort_by_key(|line| {
            std::cmp::Reverse(((line.spent.dollars.unwrap_or(0.0) * 1e6) as u64, line.spent.tokens()))
        });
        lines.truncate(MOST_ROWS);
        lines
    };
    let tables = [("What for", rows(Grouping::Source)), ("Model", rows(Grouping::Model))];
    let report = period.report(Grouping::Day);

    // Dollars would hide the calls whose price is unknown.
    let in_tokens = report.total.unpriced_tokens > 0;
    let size = |spent: &Spent| if in_tokens { spent.tokens() as f64 } else { spent.dollars.unwrap_or(0.0) };
    let amount = |spent: &Spent| if in_tokens { format!("{} tokens", compact(&spent.tokens())) } else { spent.cost() };
    let days = report.lines.iter().map(|line| line.spent);
    let peak = days.max_by(|a, b| size(a).total_cmp(&size(b))).unwrap_or_default();
    let today = app.db.clock().now().utc().with_timezone(&*app.agent_settings.zone.get()).date_naive();
    let bar = |back: u16| {
        let day = today - chrono::Days::new(back.into());
        let spent =
            report.lines.iter().find(|line| line.name == day.to_string()).map(|line| line.spent).unwrap_or_default();
        let height = (100.0 * size(&spent) / size(&peak)).ceil() as u32;
        Bar { day: day.format("%-d %b").to_string(), amount: amount(&spent), height }
    };
    let (bars, spans) = ((0..report.days).rev().map(bar).collect(), SPANS.map(|days| (days, days == report.days)));
    framed(&app, "Spending", "Spending", View { report: &report, spans, bars, peak: amount(&peak), tables }.render())
        .await
}
