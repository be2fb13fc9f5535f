//! Which of an attempt's ranks have started and ended.

use std::collections::{BTreeMap, BTreeSet};

use crate::protocol::{Hello, Roster, RosterNode};

/// What the wrappers have reported of themselves.
#[derive(Debug)]
pub struct Ranks {
    count: usize,
    hellos: BTreeMap<u32, Hello>,
    ended: BTreeSet<u32>,
    succeeded: usize,
    /// Some trainer was told to stop, so an exit with code 0 no longer means that it finished.
    pub were_told: bool,
}

impl Ranks {
    pub fn new(count: u32) -> Self {
        Self {
            count: count as usize,
            hellos: BTreeMap::new(),
            ended: BTreeSet::new(),
            succeeded: 0,
            were_told: false,
        }
    }

    pub fn on_hello(&mut self, rank: u32, hello: Hello) {
        self.hellos.insert(rank, hello);
    }

    /// Notes that `rank` has ended. False if that was known.
    pub fn on_end(&mut self, rank: u32, has_succeeded: bool) -> bool {
        let is_new = self.ended.insert(rank);
        if is_new && has_succeeded {
            self.succeeded += 1;
        }
        is_new
    }

    pub fn none_started(&self) -> bool {
        self.hellos.is_empty()
    }

    pub fn all_started(&self) -> bool {
        self.hellos.len() >= self.count
    }

    pub fn all_ended(&self) -> bool {
        self.ended.len() >= self.count
    }

    pub fn all_succeeded(&self) -> bool {
        self.succeeded >= self.count
    }

    pub fn node_of(&self, rank: u32) -> Option<&str> {
        self.hellos.get(&rank).map(|hello| hello.node.as_str())
    }

    /// The ranks that have started and not ended, each with its node.
    pub fn still_running(&self) -> impl Iterator<Item = (u32, &str)> {
        let running = self
            .hellos
            .iter()
            .filter(|(rank, _)| !self.ended.contains(rank));
        running.map(|(rank, hello)| (*rank, hello.node.as_str()))
    }

    /// The nodes of those.
    pub fn nodes_still_running(&self) -> BTreeSet<&str> {
        self.still_running().map(|(_, node)| node).collect()
    }

    /// Who takes part, once all have started. `None` if rank 0 has no port to listen on.
    pub fn roster(&self, chosen_port: Option<u16>) -> Option<Roster> {
        let master = self.hellos.get(&0)?;
        let mut nodes: Vec<RosterNode> = Vec::new();
        let mut positions = BTreeMap::new();
        for hello in self.hellos.values() {
            let position = *positions.entry(&hello.node).or_insert(nodes.len());
            match nodes.get_mut(position) {
                Some(node) => node.tasks += 1,
                None => nodes.push(RosterNode {
                    name: hello.node.clone(),
                    tasks: 1,
                }),
            }
        }
        Some(Roster {
            nodes,
            master_addr: master.address.clone(),
            master_port: chosen_port.or(master.free_port)?,
        })
    }
}
