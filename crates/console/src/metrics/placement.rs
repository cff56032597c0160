//! The metrics that show where the partitions are, and how far their moves have come.

use clattering_broker::Control;

use super::Exposition;

/// A node without a majority does not know what the others hold, so it reports only its own counter.
pub(super) fn add(text: &Exposition, broker: &Control, has_majority: bool) {
    let help = "The bytes that moves have copied to this node.";
    text.counter("clattering_move_copied_bytes_total", help, &[])(
        &[],
        broker.copied_bytes() as f64,
    );
    if has_majority {
        add_nodes(text, broker);
        let name = "clattering_topic_moving_partitions";
        let moving = text.gauge(name, "The partitions of a topic that move.", &["topic"]);
        broker.moves().iter().for_each(|(topic, moves)| moving(&[topic], moves.len() as f64));
    }
}

fn add_nodes(text: &Exposition, broker: &Control) {
    let of_node = |name, help| text.gauge(name, help, &["node", "rack"]);
    let live = of_node("clattering_node_live", "1 for a live node, and 0 for one that is away.");
    let draining = of_node("clattering_node_draining", "1 for a node that takes no replicas.");
    let held = of_node("clattering_node_held_partitions", "The partitions that a node holds.");
    let incoming =
        of_node("clattering_node_incoming_partitions", "The partitions that a node is being sent.");
    let outgoing =
        of_node("clattering_node_outgoing_partitions", "The partitions that a node is giving up.");
    for node in broker.nodes() {
        let labels = [&*node.id.to_string(), node.rack.as_deref().unwrap_or_default()];
        live(&labels, node.is_live.into());
        draining(&labels, node.is_draining.into());
        held(&labels, node.share.held as f64);
        incoming(&labels, node.share.incoming as f64);
        outgoing(&labels, node.share.outgoing as f64);
    }
}
