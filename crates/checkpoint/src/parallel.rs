//! Reading many files at once.
//!
//! On a network file system each open is a round trip. One after another, 40,000 of them take more
//! than a minute. The threads only wait, so their number does not depend on the machine's cores.

use std::thread;

const MAX_THREADS: usize = 32;

/// Fewer items than this are not worth a thread.
const MIN_ITEMS_PER_THREAD: usize = 64;

/// The results of `read` for each of `items`, in their order.
///
/// Sites limit a user's processes, and threads count. What gets no thread is read on this one.
pub fn map<T: Sync, R: Send>(items: &[T], read: impl Fn(&T) -> R + Sync) -> Vec<R> {
    if items.len() <= MIN_ITEMS_PER_THREAD {
        return items.iter().map(read).collect();
    }
    let chunk_size = items.len().div_ceil(MAX_THREADS).max(MIN_ITEMS_PER_THREAD);
    let read_all = |chunk: &[T]| chunk.iter().map(&read).collect::<Vec<R>>();
    thread::scope(|scope| {
        let mut readers = Vec::new();
        for chunk in items.chunks(chunk_size) {
            readers.push(thread::Builder::new().spawn_scoped(scope, || read_all(chunk)));
        }
        let mut results = Vec::with_capacity(items.len());
        for (chunk, reader) in items.chunks(chunk_size).zip(readers) {
            match reader {
                Ok(reader) => results.extend(reader.join().expect("reading a file does not panic")),
                Err(_no_thread) => results.extend(read_all(chunk)),
            }
        }
        results
    })
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn many_items_are_read_side_by_side_and_keep_their_order() {
        let items: Vec<usize> = (0..10_000).collect();
        let results = map(&items, |item| (*item, thread::current().id()));
        let (order, threads): (Vec<_>, HashSet<_>) = results.into_iter().unzip();
        assert_eq!(order, items);
        assert_eq!(threads.len(), MAX_THREADS);
    }
}
