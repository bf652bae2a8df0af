//! A project's graph as text for Mermaid and Graphviz.

use std::{collections::HashMap, fmt::Write as _};

use super::{MilestoneGate, ProjectStatus, TicketStanding};

/// Nodes and edges, by number.
struct Drawing {
    /// A label, and the standing of a ticket or `None` for a milestone.
    nodes: Vec<(String, Option<TicketStanding>)>,
    /// From, to, and whether it is on the critical path.
    edges: Vec<(usize, usize, bool)>,
}

const COLOURS: [(TicketStanding, &str); 5] = [
    (TicketStanding::Released, "#d3f0d8"),
    (TicketStanding::Working, "#cfe3ff"),
    (TicketStanding::Ready, "#fff1c2"),
    (TicketStanding::Waiting, "#eeeeee"),
    (TicketStanding::NeedsPerson, "#ffd6d1"),
];

/// The projects as one Mermaid flowchart.
pub fn mermaid(projects: &[ProjectStatus]) -> String {
    let (drawing, mut text) = (Drawing::of(projects), String::from("flowchart LR\n"));
    let class = |standing: TicketStanding| standing.as_str().replace('-', "_");
    for (at, (label, standing)) in drawing.nodes.iter().enumerate() {
        // Mermaid reads markup, entities, directives and formulas in a label, but not in an entity.
        let plain = |c: char| c.is_alphanumeric() || " -.,".contains(c);
        let safe = |c: char| if plain(c) { c.to_string() } else { format!("#{};", u32::from(c)) };
        let label: String = label.chars().map(safe).collect();
        _ = match standing {
            Some(standing) => writeln!(text, "  n{at}[\"{label}\"]:::{}", class(*standing)),
            None => writeln!(text, "  n{at}{{{{\"{label}\"}}}}"),
        };
    }
    for (from, to, critical) in drawing.edges {
        _ = writeln!(text, "  n{from} {} n{to}", if critical { "==>" } else { "-->" });
    }
    for (standing, colour) in COLOURS {
        _ = writeln!(text, "  classDef {} fill:{colour},color:#111", class(standing));
    }
    text
}

/// The projects as one Graphviz digraph.
pub fn dot(projects: &[ProjectStatus]) -> String {
    let drawing = Drawing::of(projects);
    let mut text =
        String::from("digraph workon {\n  rankdir=LR\n  node [shape=box, style=filled]\n");
    for (at, (label, standing)) in drawing.nodes.iter().enumerate() {
        let label = label.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;");
        let colour = COLOURS.iter().find(|(it, _)| Some(it) == standing.as_ref());
        let look = colour.map_or("shape=hexagon".into(), |(_, it)| format!("fillcolor=\"{it}\""));
        _ = writeln!(text, "  n{at} [label=\"{label}\", {look}]");
    }
    for (from, to, critical) in drawing.edges {
        _ = writeln!(text, "  n{from} -> n{to}{}", if critical { " [penwidth=3]" } else { "" });
    }
    text + "}\n"
}

impl Drawing {
    fn of(projects: &[ProjectStatus]) -> Self {
        let (mut nodes, mut edges, mut at) = (Vec::new(), Vec::new(), HashMap::new());
        for ticket in projects.iter().flat_map(|project| &project.tickets) {
            at.entry(&ticket.ticket_id).or_insert_with(|| {
                nodes.push((
                    format!("{} {}", ticket.ticket_id, ticket.title),
                    Some(ticket.standing),
                ));
                nodes.len() - 1
            });
        }
        for project in projects {
            let path = &project.critical_path;
            let before: HashMap<_, _> = path.iter().skip(1).zip(path).collect();
            // Each milestone's node, and that of the one before it.
            let (mut groups, mut last) = (HashMap::new(), None);
            let milestones = project.milestones.iter().enumerate();
            for (place, milestone) in milestones.filter(|(_, it)| it.review != MilestoneGate::Empty)
            {
                groups.insert(place, (nodes.len(), last.replace(nodes.len())));
                nodes.push((format!("{}, {}", milestone.name, milestone.progress()), None));
            }
            for ticket in &project.tickets {
                let (to, before) = (at[&ticket.ticket_id], before.get(&ticket.ticket_id).copied());
                let after = ticket.after.iter().filter_map(|key| Some((key, *at.get(key)?)));
                edges.extend(after.map(|(key, from)| (from, to, before == Some(key))));
                if let Some(&(own, earlier)) = ticket.milestone.and_then(|it| groups.get(&it)) {
                    edges.extend(earlier.map(|earlier| (earlier, to, false)));
                    edges.push((to, own, false));
                }
            }
        }
        Self { nodes, edges }
    }
}
