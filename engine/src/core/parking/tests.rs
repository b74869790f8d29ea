use nitro_protocols::Signature;

use super::*;

const CHANNEL: ChannelId = ChannelId([1; 32]);
const PEER: Address = Address([2; 20]);

fn park(parking: &mut Parking, from: Address, number: u64, item: Message) {
    parking.park(Ticket { from, number }, Early { from, item, on: CHANNEL, expires: 100 - number });
}

fn numbers(tickets: Vec<Ticket>) -> Vec<u64> {
    tickets.iter().map(|ticket| ticket.number).collect()
}

#[test]
fn only_the_highest_voucher_of_a_channel_is_kept() {
    let mut parking = Parking::new(8);
    for (number, total) in [(1, 5), (2, 9), (3, 7)] {
        let voucher = Voucher::new(CHANNEL, total.into(), Signature::ZERO);
        park(&mut parking, PEER, number, Message::Voucher(voucher));
    }
    assert_eq!(numbers(parking.waiting.due(Some(CHANNEL), 0)), [2]);
    assert_eq!(parking.best_voucher(PEER, CHANNEL).unwrap().total, 9.into());
    assert_eq!(parking.best_voucher(Address::ZERO, CHANNEL), None);
}

#[test]
fn a_peer_at_its_limit_leaves_room_for_others_and_has_room_again_after_an_expiry() {
    let mut parking = Parking::new(2);
    for number in 1..=3 {
        park(&mut parking, PEER, number, Message::CloseRequest { channel: CHANNEL });
    }
    assert_eq!(numbers(parking.waiting.due(Some(CHANNEL), 0)), [1, 2]);
    assert!(!parking.has_room(PEER) && parking.has_room(Address::ZERO));
    let expired = parking.waiting.due(None, 98);
    assert_eq!(numbers(expired.clone()), [2]);
    parking.waiting.remove(expired[0]);
    assert!(parking.has_room(PEER));
    assert_eq!(parking.waiting.deadline(), Some(99));
}
