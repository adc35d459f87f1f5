//! The back end: rename, schedule, execute, retire.
//!
//! A port starts its oldest ready uop, so a uop is only ever held up by older ones, and those have
//! all been renamed before it. Its start and its retirement are therefore settled in the cycle in
//! which it issues: it books the first free cycle of its port at or after its inputs. No cycle has
//! to search the scheduler, and the result is the same as if each did.

mod binding;
mod buffers;
mod dispatch;
mod move_elimination;
mod port_choice;
mod ports;
mod renamer;
mod retirement;
mod scheduler;

pub(crate) use binding::MAX_SCHEDULERS;
pub(crate) use buffers::Buffer;
pub(crate) use renamer::Renamer;

/// The element at `index` of a list by time, which grows as the run does.
#[inline(always)]
pub(crate) fn grown_to<T: Clone + Default>(list: &mut Vec<T>, index: usize) -> &mut T {
    #[cold]
    fn grow<T: Clone + Default>(list: &mut Vec<T>, index: usize) {
        list.resize(2 * index + 1, T::default());
    }
    if index >= list.len() {
        grow(list, index);
    }
    &mut list[index]
}
