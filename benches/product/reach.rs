//! Many tools and skills must cost a reply nothing, and a search little.

use std::fs;

use nightjar_agent::Toolbox;
use nightjar_store::{SessionId, sessions};
use nightjar_testkit::{TestHost, mcp::Mcp};

use crate::measure::{reply_overhead, report, time};

const VERBS: [&str; 10] = ["list", "get", "create", "update", "delete", "search", "send", "archive", "share", "export"];
const THINGS: [&str; 10] =
    ["message", "event", "issue", "file", "contact", "invoice", "task", "page", "order", "photo"];

pub async fn run() {
    for count in [0, 500] {
        let (server, mut host) = (Mcp::start(), TestHost::builder().prepare());
        for number in 0..count {
            let (verb, thing) = (VERBS[number % 10], THINGS[number / 10 % 10]);
            let about = format!(
                "Use this to {verb} a {thing} in account {number}. It takes the {thing}'s id or a filter, follows the \
                 owner's permissions, and returns the result with its title, author, labels and time of change."
            );
            server.offer(&format!("{verb}_{thing}_{number}"), &about, true);
            let folder = host.home.skills().join(format!("{verb}-{thing}-{number}"));
            fs::create_dir_all(&folder).unwrap();
            fs::write(folder.join("SKILL.md"), format!("---\ndescription: {about}\n---\n{about}")).unwrap();
        }
        if count > 0 {
            host.configure(&server.config("office"));
        }
        host.boot().await;
        host.chat("hello").await;
        let with = format!("with {count} MCP tools and {count} skills");
        report(&format!("first request {with}"), format!("{} bytes", host.model.last_request().0.to_string().len()));
        report(&format!("reply overhead {with}"), reply_overhead(&host, 50).await);
        if count == 0 {
            continue;
        }

        let reach = host.running().reach.clone();
        let tools = Toolbox::new(Vec::new(), Vec::new()).with_source(reach.clone());
        let bot = sessions::get(&mut host.db().read().await.unwrap(), SessionId::BOT).await.unwrap();
        let query = "send the invoice to a contact";
        let find_tool = async || assert!(tools.search(&bot, query).await.contains("office__send_invoice"));
        let find_skill = async || assert!(reach.skills.search(query).await.contains("send-invoice"));
        report("first tool_search, which connects and lists", time(1, find_tool).await);
        report("tool_search", time(500, find_tool).await);
        report("first SkillSearch, which reads every file", time(1, find_skill).await);
        report("SkillSearch", time(500, find_skill).await);
    }
}
