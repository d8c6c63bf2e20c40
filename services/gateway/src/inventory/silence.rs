//! Finds the agents that work and do not report. One that only waits for its user has nothing to report, so the sign
//! is a shell that it has started.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use countersign_clock::Clock;
use countersign_identity::Running;

/// At its start, an agent runs its MCP servers and reads the user's shell settings.
const START_UP: Duration = Duration::from_secs(10);
/// By then the gateway has read a report that went to the spool.
const GRACE: Duration = Duration::from_secs(5);
const MAX_DEPTH: usize = 8;

pub(super) struct Silence {
    clock: Clock,
    began: Duration,
    /// When each agent that has not reported was first seen with a shell, by its pid.
    suspects: HashMap<u32, Duration>,
}

impl Silence {
    pub fn new(clock: Clock) -> Silence {
        Silence { began: clock.uptime(), clock, suspects: HashMap::new() }
    }

    /// Gives their pids. It also forgets the `reporters` that have exited.
    pub fn find(
        &mut self,
        agents: &[&Running],
        processes: &[Running],
        reporters: &mut HashSet<u32>,
    ) -> HashSet<u32> {
        let by_pid = HashMap::<_, _>::from_iter(processes.iter().map(|process| (process.pid, process)));
        let lineage = |pid| {
            std::iter::successors(by_pid.get(&pid), |process| by_pid.get(&process.parent_pid)).take(MAX_DEPTH)
        };
        reporters.retain(|pid| by_pid.contains_key(pid));
        // Many clients are a launcher, whose child does the work and runs the hooks.
        let has_reported = HashSet::<u32>::from_iter(
            reporters.iter().flat_map(|pid| lineage(*pid)).map(|process| process.pid),
        );
        self.suspects.retain(|pid, _| by_pid.contains_key(pid) && !has_reported.contains(pid));

        // An earlier gateway may have had the report of an older shell.
        let now = self.clock.uptime();
        for shell in processes.iter().filter(|process| process.runs_a_line && process.age < now - self.began)
        {
            let nearest =
                lineage(shell.pid).find(|process| agents.iter().any(|agent| agent.pid == process.pid));
            if let Some(agent) =
                nearest.filter(|agent| agent.age > shell.age + START_UP && !has_reported.contains(&agent.pid))
            {
                self.suspects.entry(agent.pid).or_insert(now);
            }
        }
        self.suspects.iter().filter(|(_, since)| now >= **since + GRACE).map(|(pid, _)| *pid).collect()
    }
}

#[cfg(test)]
mod tests {
    use countersign_record::Time;

    use super::*;

    /// A launcher, its agent of 100 seconds, and that agent's shell.
    fn silent(shell_age: u64, gateway_age: u64, reporters: &[u32]) -> [Vec<u32>; 2] {
        let process = |pid, age| Running {
            pid,
            parent_pid: pid - 1,
            uid: 1,
            age: Duration::from_secs(age),
            program: Default::default(),
            runs_a_line: pid == 4,
        };
        let (clock, processes) =
            (Clock::manual(Time::default()), [process(2, 100), process(3, 100), process(4, shell_age)]);
        let mut silence = Silence::new(clock.clone());
        // The shell has ended by the second look.
        [(Duration::from_secs(gateway_age), 3), (GRACE, 2)].map(|(pause, count)| {
            clock.advance(pause);
            let mut reporters = reporters.iter().copied().collect();
            silence
                .find(&[&processes[0], &processes[1]], &processes[..count], &mut reporters)
                .into_iter()
                .collect()
        })
    }

    #[test]
    fn only_an_agent_that_has_run_a_command_unreported_is_silent() {
        assert_eq!(silent(1, 500, &[]), [vec![], vec![3]]);
        for (shell_age, gateway_age, reporters) in [(1, 500, &[3][..]), (95, 500, &[]), (60, 30, &[])] {
            assert!(silent(shell_age, gateway_age, reporters).concat().is_empty());
        }
    }
}
