//! Sets of mutually recursive functions.
//!
//! gprof numbers its cycles and breaks ties by the order of its depth-first search, so this search
//! guarantees an order, which petgraph's iterative one does not.

/// The strongly connected components, callees before callers. The search starts from each node in
/// turn and follows `callees` in order; a component lists its members as they were reached.
pub fn find_components<I>(nodes: usize, callees: impl Fn(usize) -> I) -> Vec<Vec<usize>>
where
    I: Iterator<Item = usize>,
{
    #[derive(Clone, Copy)]
    enum State {
        Unseen,
        OpenAt(usize),
        Closed,
    }
    let mut states = vec![State::Unseen; nodes];
    // Gabow's algorithm: `boundaries` partitions `open` into the components known so far.
    let (mut open, mut boundaries, mut components) = (Vec::new(), Vec::new(), Vec::new());
    let mut path: Vec<(usize, I)> = Vec::new();
    let mut roots = 0..nodes;
    loop {
        let next = match path.last_mut() {
            Some((_, rest)) => rest.next(),
            None => roots.next(),
        };
        match next.map(|node| (node, states[node])) {
            Some((node, State::Unseen)) => {
                states[node] = State::OpenAt(open.len());
                boundaries.push(open.len());
                path.push((open.len(), callees(node)));
                open.push(node);
            }
            Some((_, State::OpenAt(index))) => {
                while boundaries.pop_if(|start| *start > index).is_some() {}
            }
            Some((_, State::Closed)) => {}
            None => {
                let Some((index, _)) = path.pop() else { return components };
                if boundaries.pop_if(|start| *start == index).is_some() {
                    let members = open.split_off(index);
                    members.iter().for_each(|&member| states[member] = State::Closed);
                    components.push(members);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::find_components;

    #[test]
    fn callees_come_first_and_members_in_search_order() {
        let callees: [&[usize]; 6] = [&[3], &[2, 5], &[3, 2], &[1], &[0], &[]];
        let found = find_components(6, |node| callees[node].iter().copied());
        assert_eq!(found, [vec![5], vec![3, 1, 2], vec![0], vec![4]]);
    }

    #[test]
    fn a_long_ring_needs_no_deep_stack() {
        let found = find_components(200_000, |node| [(node + 1) % 200_000].into_iter());
        assert_eq!(found.iter().map(Vec::len).collect::<Vec<_>>(), [200_000]);
    }
}
