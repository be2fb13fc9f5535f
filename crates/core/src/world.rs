//! A task's place in a distributed job, as variables and as placeholders.

/// The variables that describe a world. A job never inherits them from whoever submitted it.
pub const VARIABLES: &[&str] = &[
    "RANK",
    "LOCAL_RANK",
    "WORLD_SIZE",
    "LOCAL_WORLD_SIZE",
    "NODE_RANK",
    "GROUP_RANK",
    "NNODES",
    "MASTER_ADDR",
    "MASTER_PORT",
];

/// Ports for the rendezvous start here and end below the kernel's ephemeral range.
pub const FIRST_PORT: u16 = 20_000;

#[derive(Clone, Debug, PartialEq)]
pub struct World {
    pub nodes: u32,
    /// The number of tasks, where it is known.
    pub size: Option<u32>,
    pub master_addr: String,
    pub master_port: u16,
    /// Each task starts its own workers, which would be misled by a rank of ours.
    pub per_node: bool,
    /// `None` in a batch script, which is no task.
    pub task: Option<Task>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Task {
    pub rank: u32,
    pub local_rank: u32,
    pub node_rank: u32,
    pub local_size: u32,
}

impl World {
    pub fn alone(master_port: u16, per_node: bool) -> Self {
        let task = Some(Task {
            rank: 0,
            local_rank: 0,
            node_rank: 0,
            local_size: 1,
        });
        Self {
            nodes: 1,
            size: Some(1),
            master_addr: "127.0.0.1".into(),
            master_port,
            per_node,
            task,
        }
    }

    /// The world that a supervisor described in `variable`.
    pub fn inherited(variable: impl Fn(&str) -> Option<String>, per_node: bool) -> Option<Self> {
        let number = |name| variable(name)?.parse::<u32>().ok();
        let (nodes, node_rank) = (number("NNODES")?, number("NODE_RANK")?);
        let (local_rank, local_size) = (
            number("LOCAL_RANK").unwrap_or(0),
            number("LOCAL_WORLD_SIZE").unwrap_or(1),
        );
        Some(Self {
            nodes,
            size: number("WORLD_SIZE").or(Some(nodes)),
            master_addr: variable("MASTER_ADDR")?,
            master_port: variable("MASTER_PORT")?.parse().ok()?,
            per_node: per_node || number("RANK").is_none(),
            task: Some(Task {
                rank: number("RANK").unwrap_or(node_rank),
                local_rank,
                node_rank,
                local_size,
            }),
        })
    }

    /// What a task gets unless its user has set it.
    pub fn defaults(&self) -> Vec<(&'static str, String)> {
        let interface = if self.master_addr == "127.0.0.1" {
            Some("lo".into())
        } else {
            default_interface()
        };
        let all = [
            ("GLOO_SOCKET_IFNAME", interface),
            ("PYTHONUNBUFFERED", Some("1".into())),
        ];
        all.into_iter()
            .filter(|(name, _)| std::env::var_os(name).is_none())
            .filter_map(|(name, value)| Some((name, value?)))
            .collect()
    }

    pub fn variables(&self) -> Vec<(&'static str, String)> {
        let ranked = self.task.filter(|_| !self.per_node);
        let numbers = [
            ("RANK", ranked.map(|task| task.rank)),
            ("LOCAL_RANK", ranked.map(|task| task.local_rank)),
            ("WORLD_SIZE", self.size.filter(|_| !self.per_node)),
            ("LOCAL_WORLD_SIZE", ranked.map(|task| task.local_size)),
            ("NODE_RANK", self.task.map(|task| task.node_rank)),
            ("GROUP_RANK", self.task.map(|task| task.node_rank)),
            ("NNODES", Some(self.nodes)),
        ];
        let numbers = numbers
            .into_iter()
            .filter_map(|(name, number)| Some((name, number?.to_string())));
        numbers
            .chain([
                ("MASTER_ADDR", self.master_addr.clone()),
                ("MASTER_PORT", self.master_port.to_string()),
            ])
            .collect()
    }

    pub fn placeholder(&self, name: &str) -> Option<String> {
        Some(match name {
            "rank" => self.task?.rank.to_string(),
            "local_rank" => self.task?.local_rank.to_string(),
            "node_rank" => self.task?.node_rank.to_string(),
            "world_size" => self.size?.to_string(),
            "nodes" => self.nodes.to_string(),
            "master_addr" => self.master_addr.clone(),
            "master_port" => self.master_port.to_string(),
            "dist_url" => format!("tcp://{}:{}", self.master_addr, self.master_port),
            _ => return None,
        })
    }
}

fn default_interface() -> Option<String> {
    default_route(&std::fs::read_to_string("/proc/net/route").ok()?)
}

/// The usable default route with the lowest metric, in the format of `/proc/net/route`.
fn default_route(table: &str) -> Option<String> {
    const UP: u32 = 0x1;
    const REJECT: u32 = 0x200;
    let route = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [
            interface,
            "00000000",
            _,
            flags,
            _,
            _,
            metric,
            "00000000",
            ..,
        ] if interface != "*" => {
            let usable = u32::from_str_radix(flags, 16).ok()? & (UP | REJECT) == UP;
            usable.then(|| Some((metric.parse::<u32>().ok()?, interface.to_owned())))?
        }
        _ => None,
    };
    table
        .lines()
        .filter_map(route)
        .min_by_key(|(metric, _)| *metric)
        .map(|(_, interface)| interface)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_route_is_the_cheapest_even_without_a_gateway() {
        let table = "Iface Destination Gateway Flags RefCnt Use Metric Mask\n\
                     tun0 00000000 00000000 0001 0 0 0 00000080\n\
                     eth0 00000000 0100000A 0003 0 0 100 00000000\n\
                     ib0 00000000 00000000 0001 0 0 50 00000000\n";
        assert_eq!(default_route(table).as_deref(), Some("ib0"));
        assert_eq!(default_route(""), None);
    }
}
