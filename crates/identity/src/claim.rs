//! What a hook says of its agent, for a gateway that hears of it only after the hook has gone.

use std::env;

use serde::{Deserialize, Serialize};

use crate::{Code, Inspector, Peer, Process, ProcessIdentity, agent_behind, file_name, inspector, os};

/// Nothing vouches for it: the account that it is about may have written anything.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    pub pid: u32,
    /// How long the process had run when the claim was made.
    pub age_ms: u64,
    /// On the kernel's clock for launches.
    launched_us: u64,
    parent_pid: Option<u32>,
    executable: String,
    script: Option<String>,
}

impl Claim {
    /// About the agent that started this process, as [`agent_behind`] would find it.
    pub fn of_own_agent() -> Option<Claim> {
        let pid = std::process::id();
        let own = Peer { pid, uid: os::owner(pid).ok()?, launched: Some(os::status(pid).ok()?.launched) };
        let agent = agent_behind(own, &file_name(&env::current_exe().ok()?)).ok()?;
        let executable = inspector::executable_path(agent.pid);
        let script = inspector::script_paths(&agent, &file_name(&executable));
        Some(Claim {
            pid: agent.pid,
            age_ms: agent.age().as_millis().try_into().ok()?,
            launched_us: agent.key().1,
            parent_pid: Some(os::status(agent.pid).ok()?.parent_pid).filter(|pid| *pid != 0),
            executable: executable.to_string_lossy().into(),
            script: script.map(|(path, _)| path.to_string_lossy().into()),
        })
    }

    /// For a hook that could not find its agent.
    pub fn unknown() -> Claim {
        Claim {
            pid: 0,
            age_ms: 0,
            launched_us: 0,
            parent_pid: None,
            executable: "[unknown]".into(),
            script: None,
        }
    }

    /// The same in all claims about one process.
    pub fn key(&self) -> (u32, u64) {
        (self.pid, self.launched_us)
    }

    /// The process, if it still runs that program.
    pub fn running(&self) -> Option<ProcessIdentity> {
        let process = ProcessIdentity::of(self.pid).ok()?;
        let is_same = process.key() == self.key()
            && inspector::executable_path(self.pid).to_string_lossy() == self.executable;
        is_same.then_some(process)
    }

    /// The digests of the files that it names, as they are now. This is slow for a large program.
    pub fn digests(&self) -> (Option<[u8; 32]>, Option<[u8; 32]>) {
        let described = self.running().and_then(|process| Inspector::default().describe(&process).ok());
        described.map_or((None, None), |process| {
            (process.executable.digest, process.script.and_then(|script| script.digest))
        })
    }

    /// With no digest, since the files may have changed.
    pub fn process(&self) -> Process {
        let code = |path: &String| Code { path: path.into(), digest: None, signing_authority: None };
        Process {
            executable: code(&self.executable),
            script: self.script.as_ref().map(code),
            parent_pid: self.parent_pid,
            parent: None,
        }
    }
}
