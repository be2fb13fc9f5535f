//! Which network interface leads to other machines.

use procfs::net::RouteEntry;

/// The flag `RTF_UP`: the route can be used.
const UP: u16 = 0x1;
/// The flag `RTF_REJECT`: the route exists only to refuse packets.
const REJECT: u16 = 0x200;
/// What the kernel shows as the interface of a route that has none.
const NO_INTERFACE: &str = "*";

/// The interface of this machine's default IPv4 route, if it has one.
pub fn default_interface() -> Option<String> {
    cheapest_default(procfs::net::route().ok()?)
}

fn cheapest_default(routes: Vec<RouteEntry>) -> Option<String> {
    let defaults = routes.into_iter().filter(is_usable_default);
    let cheapest = defaults.min_by_key(|route| route.metrics)?;
    Some(cheapest.iface)
}

fn is_usable_default(route: &RouteEntry) -> bool {
    let is_default = route.destination.is_unspecified() && route.mask.is_unspecified();
    let is_usable = route.flags & (UP | REJECT) == UP && route.iface != NO_INTERFACE;
    is_default && is_usable
}

#[cfg(test)]
mod tests {
    use procfs::FromRead;
    use procfs::net::RouteEntries;

    use super::*;

    #[test]
    fn the_default_route_is_the_cheapest_even_without_a_gateway() {
        let table = "Iface Destination Gateway Flags RefCnt Use Metric Mask MTU Window IRTT\n\
                     tun0 00000000 00000000 0001 0 0 0 00000080 0 0 0\n\
                     * 00000000 00000000 0201 0 0 1 00000000 0 0 0\n\
                     eth0 00000000 0100000A 0003 0 0 100 00000000 0 0 0\n\
                     ib0 00000000 00000000 0001 0 0 50 00000000 0 0 0\n";
        let routes = RouteEntries::from_read(table.as_bytes()).unwrap().0;
        assert_eq!(cheapest_default(routes).as_deref(), Some("ib0"));
        assert_eq!(cheapest_default(Vec::new()), None);
    }
}
