//! What a simulated month costs under each policy of compaction. It times nothing, so every machine gives the same.

use nightjar_testkit::month::{Plan, USES};

pub async fn run() {
    let anthropic = |keys: &str| Plan::new(&format!("provider = 'anthropic'\n{keys}"));
    let openai = |keys: &str| Plan::new(&format!("provider = 'openai'\n{keys}"));
    let plans = [
        ("Sonnet 5.5, the default", anthropic("")),
        ("at 160,000 only, 1 h cache", anthropic("compact_at = 160000").never_when_idle()),
        ("at 160,000 only, 5 min cache", anthropic("compact_at = 160000\ncache = '5m'").never_when_idle()),
        ("the default, never when idle", anthropic("").never_when_idle()),
        ("the default, 5 min cache", anthropic("cache = '5m'")),
        ("the default, at 30,000", anthropic("compact_at = 30000")),
        ("the default, at 120,000", anthropic("compact_at = 120000")),
        ("GPT-6.1 Sol, the default", openai("")),
        ("at 160,000 only", openai("compact_at = 160000").never_when_idle()),
    ];
    println!("| Policy | Light | Bursty | Rapid | Heavy |\n|---|---|---|---|---|");
    for (name, plan) in plans {
        let cells = USES.map(|usage| plan.month(usage)).map(|m| format!("${:.2} ({:.0})", m.dollars, m.turns_kept));
        println!("| {name} | {} |", cells.join(" | "));
    }
}
