//! `SkillRun`: one of a skill's scripts, in a worker's sandbox, with what the skill declares.

use std::{path::PathBuf, time::Duration};

use async_trait::async_trait;
use nightjar_agent::{
    Call, Plan, Tool, ToolError,
    gate::{Kind, Permission, Proposal},
};
use nightjar_model::ToolSpec;
use nightjar_store::Clock;
use serde::Deserialize;
use serde_json::json;

use super::{Skills, inside};
use crate::{
    sandbox::Policy,
    shell::{self, COMMAND_WAIT},
};

const TIME_LIMIT: Duration = Duration::from_secs(10 * 60);

pub(crate) struct SkillRun {
    pub skills: Skills,
    pub policy: Policy,
    pub clock: Clock,
}

#[derive(Deserialize)]
struct Arguments {
    name: String,
    script: PathBuf,
    #[serde(default)]
    args: Vec<String>,
}

#[async_trait]
impl Tool for SkillRun {
    fn spec(&self) -> ToolSpec {
        ToolSpec {
            name: "SkillRun".into(),
            description:
                "Run a skill's script in the working folder, with the keys and network that the skill declares.".into(),
            parameters: json!({
                "type": "object",
                "properties": {
                    "name": { "type": "string" },
                    "script": { "type": "string", "description": "Such as scripts/report.py" },
                    "args": { "type": "array", "items": { "type": "string" } },
                },
                "required": ["name", "script"],
            }),
        }
    }

    async fn plan(&self, call: Call) -> Result<Plan, ToolError> {
        let Arguments { name, script, args } = call.parse()?;
        let (skill, settings) = (self.skills.get(&name).await?, self.skills.settings.get());
        let path =
            inside(skill.folder(), &script).map_err(|why| ToolError::Failed(format!("{}: {why}", script.display())))?;
        let (head, mut policy) = (skill.head()?, self.policy.clone().readable(skill.folder()));
        let mut needs = Vec::new();
        for variable in &head.variables {
            let missing =
                || ToolError::Failed(format!("it needs {variable}, which the owner can set under [skills.env]"));
            policy = policy.env(variable, settings.env.get(variable).ok_or_else(missing)?.expose());
            needs.push(variable.as_str());
        }
        if head.network {
            policy = policy.with_network();
            needs.push("the network");
        }
        let command = format!("{} {}", script.display(), json!(args));
        let mut proposal = Proposal::default().showing("Script", &command);
        if !needs.is_empty() {
            // What it declares is part of the permission, so a skill that comes to want more asks again.
            proposal =
                proposal.needing(Permission::new(Kind::Skill, &format!("{} with {}", skill.name, needs.join(", "))));
        }
        if policy.is_sandboxed() && !policy.isolation().is_available() {
            policy = policy.unsandboxed();
            proposal = proposal.needing(Permission::new(Kind::Unsandboxed, &format!("{}/{command}", skill.name)));
            needs.push("no sandbox, so with all your rights");
        }
        proposal.action = format!("run a script of the skill {} with {}", skill.name, needs.join(", "));

        // Archives and other systems lose the mode that makes a file a program.
        let interpreter = match path.extension().and_then(|extension| extension.to_str()) {
            Some("py") => Some("python3"),
            Some("sh") => Some("bash"),
            Some("js" | "mjs" | "cjs") => Some("node"),
            _ => None,
        };
        let clock = self.clock.clone();
        let plan = Plan::act(async move {
            let command = policy.shell(r#"exec "$@""#).args(["skill"]).args(interpreter).args([path]).args(args);
            let output = command.overflowing_to_file().run(&clock, COMMAND_WAIT, TIME_LIMIT).await?;
            Ok(shell::describe(&output, &policy, TIME_LIMIT))
        });
        Ok(if proposal.permissions.is_empty() { plan } else { plan.proposing(proposal) })
    }
}
