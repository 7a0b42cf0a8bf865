// The numbers of base/kinds.h, which files hold and so never change.

const int kIdentity = 0, kNot = 1, kAbs = 2, kNeg = 3, kSign = 4, kRelu = 5, kFloor = 6, kCeil = 7, kRound = 8,
          kSqrt = 9, kReciprocal = 10, kExp = 11, kLog = 12, kSin = 13, kCos = 14, kTan = 15, kAsin = 16, kAcos = 17,
          kAtan = 18, kSinh = 19, kCosh = 20, kTanh = 21, kAsinh = 22, kAcosh = 23, kAtanh = 24, kErf = 25,
          kSigmoid = 26, kSoftplus = 27, kClamp = 28, kLeakyRelu = 29, kElu = 30, kHardSigmoid = 31, kHardSwish = 32,
          kSilu = 33, kGelu = 34, kGeluTanh = 35;

const int kAdd = 0, kSub = 1, kMul = 2, kDiv = 3, kMod = 4, kRem = 5, kPow = 6, kMin = 7, kMax = 8, kPRelu = 9,
          kAnd = 10, kOr = 11, kXor = 12, kShiftLeft = 13, kShiftRight = 14;

const int kEqual = 0, kLess = 1, kLessEqual = 2;
const int kReduceSum = 0, kReduceMean = 1, kReduceProd = 2, kReduceMax = 3, kReduceMin = 4;
const int kPoolMax = 0, kPoolAverage = 1, kPoolAverageWithPad = 2;
const int kPadConstant = 0, kPadEdge = 1, kPadReflect = 2, kPadWrap = 3;
