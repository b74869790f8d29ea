// SPDX-License-Identifier: MIT OR Apache-2.0
// ERC-20 fixes the names of the constants, and passing a revert on takes assembly.
/* solhint-disable one-contract-per-file, const-name-snakecase, no-inline-assembly */
pragma solidity 0.8.17;

// Contracts for tests alone: anyone can mint.

/// All of an ERC-20 but `transfer`, whose result differs between the tokens below.
abstract contract TokenBase {
    uint8 public constant decimals = 6;
    uint256 public totalSupply;
    mapping(address => uint256) public balanceOf;
    mapping(address => mapping(address => uint256)) public allowance;

    event Transfer(address indexed from, address indexed to, uint256 value);
    event Approval(address indexed owner, address indexed spender, uint256 value);

    function mint(address to, uint256 value) external {
        totalSupply += value;
        balanceOf[to] += value;
        emit Transfer(address(0), to, value);
    }

    function approve(address spender, uint256 value) external returns (bool) {
        allowance[msg.sender][spender] = value;
        emit Approval(msg.sender, spender, value);
        return true;
    }

    function transferFrom(address from, address to, uint256 value) external returns (bool) {
        require(allowance[from][msg.sender] >= value, 'allowance too low');
        allowance[from][msg.sender] -= value;
        move(from, to, value);
        return true;
    }

    function move(address from, address to, uint256 value) internal virtual {
        require(balanceOf[from] >= value, 'balance too low');
        balanceOf[from] -= value;
        balanceOf[to] += value;
        emit Transfer(from, to, value);
    }
}

contract Token is TokenBase {
    function symbol() external pure virtual returns (string memory) {
        return 'USDC';
    }

    function transfer(address to, uint256 value) external returns (bool) {
        move(msg.sender, to, value);
        return true;
    }
}

/// A USDC that also moves money on its owner's signature, as EIP-3009 describes.
contract SigningToken is Token {
    string public constant name = 'Test Dollar';
    string public constant version = '2';
    mapping(address => mapping(bytes32 => bool)) public authorizationState;

    event AuthorizationUsed(address indexed authorizer, bytes32 indexed nonce);

    /* solhint-disable gas-small-strings, not-rely-on-time */
    bytes32 private constant DOMAIN_TYPE =
        keccak256('EIP712Domain(string name,string version,uint256 chainId,address verifyingContract)');
    bytes32 private constant TRANSFER_TYPE = keccak256(
        'TransferWithAuthorization(address from,address to,uint256 value,uint256 validAfter,uint256 validBefore,bytes32 nonce)'
    );

    function transferWithAuthorization(
        address from,
        address to,
        uint256 value,
        uint256 validAfter,
        uint256 validBefore,
        bytes32 nonce,
        uint8 v,
        bytes32 r,
        bytes32 s
    ) external {
        require(validAfter < block.timestamp && block.timestamp < validBefore, 'not valid now');
        require(!authorizationState[from][nonce], 'nonce used');
        bytes32 hash = keccak256(abi.encode(TRANSFER_TYPE, from, to, value, validAfter, validBefore, nonce));
        require(from != address(0) && ecrecover(digest(hash), v, r, s) == from, 'wrong signature');
        authorizationState[from][nonce] = true;
        emit AuthorizationUsed(from, nonce);
        move(from, to, value);
    }

    function digest(bytes32 hash) private view returns (bytes32) {
        bytes32 domain = keccak256(
            abi.encode(DOMAIN_TYPE, keccak256(bytes(name)), keccak256(bytes(version)), block.chainid, address(this))
        );
        return keccak256(abi.encodePacked(hex'1901', domain, hash));
    }
}

/// Delivers 1% less than was sent, the fee being rounded up.
contract FeeToken is Token {
    function symbol() external pure override returns (string memory) {
        return 'FEE';
    }

    function move(address from, address to, uint256 value) internal override {
        uint256 fee = (value + 99) / 100;
        super.move(from, address(this), fee);
        super.move(from, to, value - fee);
    }
}

/// Its `transfer` returns nothing, like that of USDT on Ethereum.
contract SilentToken is TokenBase {
    string public constant symbol = 'USDT';

    function transfer(address to, uint256 value) external {
        move(msg.sender, to, value);
    }
}

/// Makes a call that shows in a trace, but not as the transaction's own calldata.
contract Forwarder {
    /// `masked` is the call with every bit flipped, so that a search of the calldata misses it.
    function forward(address target, bytes memory masked) external payable {
        for (uint256 i = 0; i < masked.length; i++) masked[i] = ~masked[i];
        (bool success, bytes memory result) = target.call{value: msg.value}(masked);
        if (!success) {
            assembly {
                revert(add(result, 32), mload(result))
            }
        }
    }
}

contract Refuser {
    receive() external payable {
        revert('no ether');
    }
}
