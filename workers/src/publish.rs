//! `SessionPublish`: the one way for a worker's commits to reach the owner's repository.

use std::io::Cursor;

use async_trait::async_trait;
use nightjar_agent::{Call, Plan, Tool, ToolError, ToolOutput, ToolResult, background, gate::Proposal};
use nightjar_model::ToolSpec;
use nightjar_store::{SessionId, text::shorten};
use serde::Deserialize;
use serde_json::json;

use crate::{
    Changes, WorkerError, Workers,
    checkout::{Checkout, Published},
    evidence,
    programs::Program,
    report, worker,
};

const REMOTE: &str = "origin";
/// A longer diff is a file beside the card.
const LONGEST_SHOWN: usize = 50_000;

pub struct Publish(pub Workers);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Arguments {
    id: SessionId,
    branch: Option<String>,
    push: Option<bool>,
    pull_request: Option<PullRequest>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PullRequest {
    title: String,
    #[serde(default)]
    body: String,
}

#[async_trait]
impl Tool for Publish {
    fn spec(&self) -> ToolSpec {
        ToolSpec {
            name: "SessionPublish".into(),
            description: "Bring the commit of a worker's last report into the owner's git repository as a branch, \
                          and if asked push it and open a pull request (PR). The owner approves the diff first."
                .into(),
            parameters: json!({
                "type": "object",
                "properties": {
                    "id": { "type": "integer" },
                    "branch": { "type": "string" },
                    "push": { "type": "boolean" },
                    "pullRequest": {
                        "type": "object",
                        "properties": { "title": { "type": "string" }, "body": { "type": "string" } },
                        "required": ["title"],
                    },
                },
                "required": ["id"],
            }),
        }
    }

    async fn plan(&self, call: Call) -> Result<Plan, ToolError> {
        let publication = self.0.publication(call.parse()?, call.approved.as_ref()).await?;
        let proposal = publication.proposal().await?;
        Ok(background::act(&self.0.db, &call, publication.carry_out()).proposing(proposal))
    }
}

struct Publication {
    workers: Workers,
    worker: SessionId,
    checkout: Checkout,
    what: Published,
    push: bool,
    pull_request: Option<PullRequest>,
}

impl Workers {
    async fn publication(&self, arguments: Arguments, shown: Option<&Proposal>) -> Result<Publication, WorkerError> {
        let Arguments { id, branch, push, pull_request } = arguments;
        let mut conn = self.db.read().await?;
        let title = worker::find(&mut conn, id).await?.title;
        let checkout = worker::last_in_line(&mut conn, id).await?.site.and_then(|site| site.checkout);
        let checkout = checkout.ok_or_else(|| WorkerError::refused("that worker has no git checkout to publish"))?;
        let push = push.unwrap_or_default() || pull_request.is_some();
        if push && worker::has_worked_in(&mut conn, &checkout.source).await? {
            return Err(WorkerError::refused(
                "a worker has had the project's own folder to write in, so its git hooks and settings are not run \
                 outside the sandbox. Publish without pushing, and let the owner push",
            ));
        }
        let reported = report::of(&mut conn, id).await?.pop().and_then(|report| match report.evidence.changes {
            Changes::Commits { commit, .. } => Some(commit),
            _ => None,
        });
        drop(conn);
        // The worker may have gone on since the card was shown.
        let commit = shown.and_then(|shown| shown.field("commit")).map(Into::into).or(reported);
        let commit = commit.filter(|commit| *commit != checkout.origin);
        let commit = commit.ok_or_else(|| WorkerError::refused("that worker has reported no changes"))?;

        let earlier = checkout.published.as_ref().map(|published| published.branch.clone());
        let branch = branch.filter(|name| !name.is_empty()).or_else(|| earlier.clone());
        let branch = branch.unwrap_or_else(|| format!("nightjar/{}-{}", checkout.number, slug(&title)));
        let git = |arguments: &[&str]| checkout.owners_git(&self.home).args(arguments).line();
        let name = format!("refs/heads/{branch}");
        if branch.starts_with('-') || branch == "HEAD" || git(&["check-ref-format", &name]).await.is_err() {
            return Err(WorkerError::refused("git does not allow that as the name of a branch"));
        }
        let tip = git(&["rev-parse", "--verify", &name]).await;
        if earlier.as_ref() != Some(&branch) && tip.is_ok_and(|tip| tip != commit) {
            return Err(WorkerError::Refused(format!("the owner already has a branch {branch}. Name a new one")));
        }
        Ok(Publication {
            workers: self.clone(),
            worker: id,
            checkout,
            what: Published { branch, commit },
            push,
            pull_request,
        })
    }
}

fn slug(title: &str) -> String {
    let words = title.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).take(6);
    Some(words.collect::<Vec<_>>().join("-").to_lowercase()).filter(|slug| !slug.is_empty()).unwrap_or("work".into())
}

impl Publication {
    async fn proposal(&self) -> Result<Proposal, WorkerError> {
        let (Published { branch, commit }, home) = (&self.what, &self.workers.home);
        let mut proposal = Proposal::new(format!("publish the work of worker {}", self.worker))
            .to(format!("the branch {branch} in {}", self.checkout.source.display()))
            .showing("commit", commit);
        if self.push {
            let arguments = ["remote", "get-url", "--push", "--all", REMOTE];
            let urls = self.checkout.owners_git(home).args(arguments).line().await?;
            proposal = proposal.showing("and push to", urls.lines().map(without_login).collect::<Vec<_>>().join(", "));
        }
        if let Some(PullRequest { title, body }) = &self.pull_request {
            proposal = proposal.showing("pull request", format!("{title}\n{body}").trim_end());
        }
        // From the owner's commit: their own uncommitted changes are published too, if the worker began from them.
        let range = format!("{}..{commit}", self.checkout.origin);
        let commits = self.checkout.git(home).args(["log", "--format=%s", &range]).line().await?;
        proposal = proposal.showing("commits", shorten(&commits, 5000));
        let diff = self.checkout.diff(home, &self.checkout.origin, commit).await?;
        let diff = diff.ok_or_else(|| WorkerError::Refused(evidence::too_large()))?;
        if let Some(text) = str::from_utf8(&diff).ok().filter(|text| text.len() <= LONGEST_SHOWN) {
            return Ok(proposal.showing("diff", text.trim_end()));
        }
        let name = format!("worker-{}.diff", self.worker);
        proposal.attachments.push(self.workers.db.blobs().put(&name, Cursor::new(diff)).await?);
        Ok(proposal)
    }

    async fn carry_out(self) -> ToolResult {
        let Self { workers, worker, checkout, what, push, pull_request } = self;
        let refspec = format!("{}:refs/heads/{}", what.commit, what.branch);
        checkout.bring_in(&workers, &refspec).await?;
        let mut tx = workers.db.write().await?;
        let mut holder = worker::last_in_line(&mut tx, worker).await?;
        if let Some(checkout) = holder.checkout_mut() {
            checkout.published = Some(what.clone());
        }
        holder.save(&mut tx).await?;
        tx.commit().await?;

        let mut done = format!("Commit {} is now the branch {} in the owner's repository.", what.commit, what.branch);
        let but = |done: &str, error: WorkerError| ToolError::Failed(format!("{done} But then {error}"));
        if push {
            let pushed =
                checkout.owners_git(&workers.home).args(["push", "--no-follow-tags", REMOTE, &refspec]).line().await;
            pushed.map_err(|error| but(&done, error))?;
            done += " It is pushed.";
        }
        if let Some(PullRequest { title, body }) = pull_request {
            let options = [format!("--head={}", what.branch), format!("--title={title}"), format!("--body={body}")];
            let opened = Program::owners(&workers.home, "gh", &checkout.source)
                .args(["pr", "create"])
                .args(options)
                .line()
                .await;
            done = format!("{done} Pull request: {}", opened.map_err(|error| but(&done, error))?);
        }
        Ok(ToolOutput::text(done))
    }
}

/// A remote's address may hold a token.
fn without_login(url: &str) -> String {
    let Ok(mut parsed) = url::Url::parse(url) else { return url.into() };
    let _ = (parsed.set_username(""), parsed.set_password(None));
    parsed.into()
}
